"""Flax networks, shared by all agents: a torso, a memory and heads."""
