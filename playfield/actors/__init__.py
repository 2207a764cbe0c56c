"""Networks acting in environments: to collect rollouts, to be evaluated, or to be used."""
