"""Whether a CNN keeps its speed inside the one compiled program of a JAX env, on a CPU.

There, the gradient of JAX's own convolution is many times slower than outside a loop.
"""

from timing import heading, make_trainer, playfield_speed, row, spread, steady_speed

ENV = "jax/Catch-v0"


def main() -> None:
    heading("One program, steps/s", "A Python loop", "The same, with JAX's own gradient")
    turns = [
        (
            playfield_speed("ppo", ENV, "--steps", "30_000"),
            # Built for a GPU, a network has the plain convolution.
            *(steady_speed(make_trainer("ppo", ENV, kind), 3) for kind in ("cpu", "gpu")),
        )
        for _ in range(3)
    ]
    row(*(spread(list(speeds), ",.0f") for speeds in zip(*turns, strict=True)))


if __name__ == "__main__":
    main()
