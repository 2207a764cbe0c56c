"""A convolution whose gradient stays fast on a CPU, inside compiled loops too.

XLA's CPU backend has a fast kernel only for NHWC by HWIO convolutions. It rewrites others into
that form, but not inside a loop, where JAX's own gradient then runs 10 to 20 times slower. Here
both gradients are written in that form to begin with.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp

from playfield.timestep import Array


def convolve(
    images: Array, kernel: Array, stride: int, padding: Any = "VALID", **more: Any
) -> Array:
    """[B, H, W, in] by [k, k, in, out]."""
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(
        images, kernel, (stride, stride), padding, dimension_numbers=layout, **more
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve_on_cpu(images: Array, kernel: Array, stride: int) -> Array:
    """`convolve`, for a kernel whose side is a multiple of the stride."""
    return convolve(images, kernel, stride)


def _forward(images: Array, kernel: Array, stride: int) -> tuple[Array, tuple[Array, Array]]:
    return convolve(images, kernel, stride), (images, kernel)


def _backward(stride: int, inputs: tuple[Array, Array], grad: Array) -> tuple[Array, Array]:
    images, kernel = inputs
    batch, height, width, channels = images.shape
    taps = len(kernel) // stride
    rows, columns = height // stride, width // stride
    used_height, used_width = rows * stride, columns * stride  # the stride may skip an edge

    # Each stride-by-stride block of pixels comes out as the channels of one position. The usual
    # transposed convolution would multiply mostly by zeros.
    blocks = kernel.reshape(taps, stride, taps, stride, channels, -1)[::-1, :, ::-1]
    blocks = blocks.transpose(0, 2, 5, 1, 3, 4).reshape(taps, taps, -1, stride**2 * channels)
    image_grad = convolve(grad, blocks, 1, [(taps - 1, taps - 1)] * 2)
    image_grad = image_grad.reshape(batch, rows, columns, stride, -1).swapaxes(2, 3)
    image_grad = jnp.pad(
        image_grad.reshape(batch, used_height, used_width, channels),
        [(0, 0), (0, height - used_height), (0, width - used_width), (0, 0)],
    )

    # The batch takes the place of the channels, so that the convolution sums over it.
    kernel_grad = convolve(
        images[:, :used_height, :used_width].transpose(3, 1, 2, 0),
        grad.transpose(1, 2, 0, 3),
        1,
        rhs_dilation=(stride, stride),
    )
    return image_grad, kernel_grad.transpose(1, 2, 0, 3)


convolve_on_cpu.defvjp(_forward, _backward)
