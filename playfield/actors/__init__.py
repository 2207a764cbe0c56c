"""Networks acting in environments: to collect rollouts, to be evaluated, or to be used."""

import jax

# Each action is needed at once, and handing it to another thread costs more than a small network.
jax.config.update("jax_cpu_enable_async_dispatch", False)
