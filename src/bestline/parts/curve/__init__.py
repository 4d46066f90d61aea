"""The prior for f on the scale of the link: fixed features of the inputs, and priors for their weights."""
