"""The network: from tokens to features, through a backbone, to a head for each factor."""
