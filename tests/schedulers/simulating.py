"""Reading the sides of a simulation."""


def used(side):
    return {name: load["pods"] for name, load in side["nodes"].items() if load["pods"]}


def counts(side):
    return sorted((load["pods"] for load in side["nodes"].values()), reverse=True)
