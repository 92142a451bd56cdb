"""Linear regression by stochastic gradient descent, as a program's text."""

SGD_PROGRAM = (
    "s2 = constant(0.1) | s1 = dot(v0, v1) | "
    "s3 = scalar_subtract(s0, s1); s3 = scalar_multiply(s3, s2); v2 = vector_scale(s3, v0); v1 = vector_add(v1, v2)"
)
