"""Quantiles, covariances and histograms."""
