"""What is recorded: operations, instructions and storages, and the interface of a back end."""
