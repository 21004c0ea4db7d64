"""The passes that rewrite a tape before it is scheduled."""
