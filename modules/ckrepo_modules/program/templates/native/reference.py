def dot(x, y):
    return {"dot": x @ y}
