"""The stated limits, past which derive refuses at once. docs/accuracy.md lists them for users."""

TEXT_LENGTH = 20_000
NESTING = 60
NUMBER_DIGITS = 4_000
EXPONENT = 10_000
DIMENSION = 40
ORDER = 8
TENSOR_ENTRIES = 200_000
DIGITS = 10_000
DEFAULT_DIGITS = 30

# By the number of axes left to integrate. Four to six axes run in double precision.
QUADRATURE_DIGITS = {1: 2_000, 2: 120, 3: 30, 4: 12, 5: 12, 6: 12}
QUADRATURE_SECONDS = 900
