rivals=regimes=None
