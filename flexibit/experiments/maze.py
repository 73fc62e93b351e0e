table=ingredients=None
