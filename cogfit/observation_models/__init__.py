"""Observation models: the probability distribution of the responses, given a cognitive model's prediction.

`base.ObservationModel` is the interface, and `registry` lists the implementations and selects one for a problem.
"""
