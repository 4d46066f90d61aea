"""The two contracts that a posterior over f can meet, and the posteriors that meet them."""
