"""Families of curves: each is a formula, with the distributions of its true parameters and its data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class ScaledSampler:
    """Draws true values on a problem's scales. The predictor runs from `origin` to `origin + x_scale`."""

    rng: np.random.Generator
    x_scale: float
    y_scale: float
    origin: float

    def uniform(self, low: float, high: float) -> float:
        """Draw uniformly between `low` and `high`."""
        return self.rng.uniform(low, high)

    def draw_position(self, low: float, high: float) -> float:
        """Draw a value of the predictor, between the fractions `low` and `high` of its range."""
        return self.origin + self.x_scale * self.uniform(low, high)

    def draw_sign(self) -> float:
        """Draw -1 or 1."""
        return self.rng.choice([-1.0, 1.0])


@dataclass(frozen=True)
class CurveFamily:
    """A formula, with the distributions of its true parameters and its data."""

    formula: str
    draw_true_values: Callable[[ScaledSampler], list[float]]
    """Draws the true values, in the alphabetical order of the parameters' names."""
    noise: str = "normal"
    relative_noise_range: tuple[float, float] = (1e-3, 5e-2)
    """The range of the noise's SD, as a fraction of the curve's SD."""
    row_count_range: tuple[int, int] = (12, 80)
    allows_offset: bool = False
    """Whether the predictor may be far from zero, as years are."""
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)


def _draw_polynomial_ratio(sampler: ScaledSampler, numerator_degree: int, denominator_degree: int) -> list[float]:
    """Draw the coefficients of a rational function that has no pole among the data."""
    roots = []
    for _ in range(denominator_degree // 2):
        root = complex(sampler.uniform(-0.3, 0.8), sampler.uniform(0.15, 0.6))
        roots += [root, root.conjugate()]
    real_root = -sampler.uniform(0.1, 1.5)  # drawn even if unused, so that the seeded problems stay the same
    if denominator_degree % 2:
        roots.append(real_root)
    denominator = np.poly(roots).real[::-1]
    numerator = np.array(
        [sampler.draw_sign() * sampler.uniform(0.3, 3) * 2**power for power in range(numerator_degree + 1)]
    )
    scaled_numerator = sampler.y_scale * numerator / sampler.x_scale ** np.arange(numerator_degree + 1)
    scaled_denominator = denominator / denominator[0] / sampler.x_scale ** np.arange(denominator_degree + 1)
    return [*scaled_numerator, *scaled_denominator[1:]]


def _draw_peak(sampler: ScaledSampler, low: float, high: float, max_width: float = 0.1) -> list[float]:
    """Draw the height, position and width of a peak."""
    return [
        sampler.y_scale * sampler.uniform(0.4, 1),
        sampler.draw_position(low, high),
        sampler.x_scale * sampler.uniform(0.04, max_width),
    ]


def _draw_decay(sampler: ScaledSampler, low: float, high: float) -> list[float]:
    """Draw the amplitude and rate of an exponential decay."""
    return [sampler.y_scale * sampler.uniform(0.4, 2), sampler.uniform(low, high) / sampler.x_scale]


def _draw_wave(sampler: ScaledSampler, min_cycles: float, max_cycles: float) -> list[float]:
    """Draw the cosine amplitude, period and sine amplitude of a sinusoid."""
    return [
        sampler.y_scale * sampler.draw_sign() * sampler.uniform(0.4, 1),
        sampler.x_scale / sampler.uniform(min_cycles, max_cycles),
        sampler.y_scale * sampler.uniform(-1, 1),
    ]


def _draw_power(sampler: ScaledSampler, low: float, high: float) -> list[float]:
    """Draw the scale and exponent of a power function."""
    exponent = sampler.uniform(low, high)
    return [sampler.y_scale / sampler.x_scale**exponent, exponent]


def _draw_growth(sampler: ScaledSampler) -> list[float]:
    """Draw the scale and rate of an exponential that rises or falls."""
    rate = sampler.draw_sign() * sampler.uniform(0.5, 3) / max(sampler.x_scale, sampler.origin / 80)
    return [sampler.y_scale * np.exp(-rate * sampler.origin), rate]


def _draw_logit_line(sampler: ScaledSampler) -> list[float]:
    """Draw b and c of a logit c*x - b that crosses zero among the data."""
    slope = sampler.uniform(5, 14) / sampler.x_scale
    return [slope * sampler.draw_position(0.3, 0.6), slope]


def _draw_reciprocal_exponent(sampler: ScaledSampler) -> list[float]:
    """Draw a, b and c of a*exp(b/(x + c))."""
    shift, height = sampler.uniform(1, 6), sampler.draw_sign() * sampler.uniform(5, 18)
    return [
        sampler.y_scale * np.exp(-height),
        height * shift * sampler.x_scale,
        shift * sampler.x_scale - sampler.origin,
    ]


def _draw_shifted_power(sampler: ScaledSampler, low: float, high: float) -> list[float]:
    """Draw a, b and c of a*(x + b)^c."""
    scale, exponent = _draw_power(sampler, low, high)
    return [scale, sampler.x_scale * sampler.uniform(0.05, 0.8) - sampler.origin, exponent]


def _draw_shifted_root(sampler: ScaledSampler) -> list[float]:
    """Draw a, b and c of a*(b + x)^(-1/c)."""
    degree = sampler.uniform(0.6, 2)
    return [-sampler.y_scale * sampler.x_scale ** (1 / degree), sampler.x_scale * sampler.uniform(0.5, 8), degree]


def _draw_two_predictors(sampler: ScaledSampler) -> list[float]:
    """Draw a, b and c of a - b*z*exp(-c*x)."""
    rate = -sampler.uniform(2, 6) / max(sampler.x_scale, sampler.origin / 40)
    return [sampler.y_scale, sampler.y_scale * np.exp(rate * sampler.origin) / 200, rate]


_LOW_NOISE = (1e-5, 3e-3)
_MANY_ROWS = (60, 250)
_LAPSE_BOUNDS = {"c": (0.0, 0.1)}

FAMILIES = {
    "exponential": CurveFamily(
        "a*exp(-b*x) + c", lambda sampler: [*_draw_decay(sampler, 1.5, 10), sampler.y_scale * sampler.uniform(-1, 3)]
    ),
    "growth": CurveFamily("a*exp(b*x)", _draw_growth, allows_offset=True),
    "saturation": CurveFamily(
        "a*(1 - exp(-b*x))", lambda sampler: _draw_decay(sampler, 0.8, 8), row_count_range=(6, 30)
    ),
    "delayed-saturation": CurveFamily(
        "a*(1 - exp(-b*(x - c)))",
        lambda sampler: [*_draw_decay(sampler, 2, 7), sampler.draw_position(-0.2, 0.05)],
        allows_offset=True,
    ),
    "stretched-exponential": CurveFamily(
        "a*exp(-(x/b)^c)",
        lambda sampler: [sampler.y_scale, sampler.x_scale * sampler.uniform(0.15, 0.6), sampler.uniform(0.4, 3)],
    ),
    "two-exponentials": CurveFamily(
        "a*exp(-b*x) + c*exp(-d*x)",
        lambda sampler: [*_draw_decay(sampler, 0.5, 2), *_draw_decay(sampler, 6, 20)],
        relative_noise_range=(1e-4, 1e-2),
    ),
    "rise-and-fall": CurveFamily(
        "a + b*exp(-c*x) + d*exp(-f*x)",
        lambda sampler: [
            sampler.y_scale * sampler.uniform(0.1, 1),
            *_draw_decay(sampler, 2.5, 4.5),
            -sampler.y_scale * sampler.uniform(0.8, 1.6),
            sampler.uniform(7, 14) / sampler.x_scale,
        ],
        relative_noise_range=(1e-4, 5e-3),
        row_count_range=(25, 60),
    ),
    "three-exponentials": CurveFamily(
        "a*exp(-b*x) + c*exp(-d*x) + f*exp(-g*x)",
        lambda sampler: [*_draw_decay(sampler, 0.5, 1.5), *_draw_decay(sampler, 3, 4.5), *_draw_decay(sampler, 7, 14)],
        relative_noise_range=(1e-8, 1e-4),
        row_count_range=(24, 60),
    ),
    "power": CurveFamily("a*x^b", lambda sampler: _draw_power(sampler, 0.2, 4), row_count_range=(6, 30)),
    "practice": CurveFamily(
        "c + a*x^b", lambda sampler: [*_draw_power(sampler, -1, -0.2), sampler.y_scale * sampler.uniform(0.5, 4)]
    ),
    "shifted-power": CurveFamily(
        "a*(x + b)^c",
        lambda sampler: _draw_shifted_power(sampler, 0.25, 0.7),
        allows_offset=True,
        relative_noise_range=(1e-4, 1e-2),
    ),
    "shifted-root": CurveFamily(
        "a*(b + x)^(-1/c)",
        _draw_shifted_root,
        relative_noise_range=(1e-5, 1e-3),
    ),
    "wickelgren": CurveFamily(
        "a*(1 + b*x)^(-c) + d",
        lambda sampler: [
            *_draw_decay(sampler, 4, 30),
            sampler.uniform(0.5, 2),
            sampler.y_scale * sampler.uniform(0, 0.5),
        ],
        relative_noise_range=(1e-3, 1e-2),
    ),
    "root-saturation": CurveFamily(
        "a*(1 - (1 + 2*b*x)^(-0.5))", lambda sampler: _draw_decay(sampler, 0.15, 5), relative_noise_range=_LOW_NOISE
    ),
    "logarithm": CurveFamily(
        "a + b*log(x + c)",
        lambda sampler: [
            sampler.y_scale * sampler.uniform(-3, 3),
            sampler.y_scale,
            sampler.x_scale * sampler.uniform(0.02, 0.5) - sampler.origin,
        ],
        allows_offset=True,
    ),
    "hyperbola": CurveFamily("a/(1 + b*x)", lambda sampler: _draw_decay(sampler, 1, 30)),
    "exponential-over-line": CurveFamily(
        "exp(-a*x)/(b + c*x)",
        lambda sampler: [
            sampler.uniform(0.5, 2) / sampler.x_scale,
            sampler.uniform(0.5, 2) / sampler.y_scale,
            sampler.uniform(4, 15) / sampler.x_scale / sampler.y_scale,
        ],
        row_count_range=(40, 200),
    ),
    "reciprocal-exponent": CurveFamily(
        "a*exp(b/(x + c))", _draw_reciprocal_exponent, allows_offset=True, relative_noise_range=_LOW_NOISE
    ),
    "rational-1-1": CurveFamily("(a + b*x)/(1 + c*x)", lambda sampler: _draw_polynomial_ratio(sampler, 1, 1)),
    "rational-2-2": CurveFamily(
        "(a + b*x + c*x^2)/(1 + d*x + f*x^2)",
        lambda sampler: _draw_polynomial_ratio(sampler, 2, 2),
        row_count_range=(30, 150),
        relative_noise_range=(1e-4, 2e-2),
    ),
    "rational-3-3": CurveFamily(
        "(a + b*x + c*x^2 + d*x^3)/(1 + f*x + g*x^2 + h*x^3)",
        lambda sampler: _draw_polynomial_ratio(sampler, 3, 3),
        row_count_range=(35, 200),
        relative_noise_range=(1e-5, 5e-3),
    ),
    "monic-rational": CurveFamily(
        "a*(x^2 + b*x)/(x^2 + c*x + d)",
        lambda sampler: [
            sampler.y_scale,
            sampler.x_scale * sampler.uniform(0.3, 0.8),
            sampler.x_scale * sampler.uniform(0.02, 0.2),
            sampler.x_scale**2 * sampler.uniform(0.01, 0.1),
        ],
        relative_noise_range=(1e-3, 2e-2),
    ),
    "logistic-3": CurveFamily(
        "a/(1 + exp(b - c*x))",
        lambda sampler: [sampler.y_scale, *_draw_logit_line(sampler)],
        allows_offset=True,
        row_count_range=(9, 40),
    ),
    "logistic-4": CurveFamily(
        "a + (b - a)/(1 + exp(-(x - c)/d))",
        lambda sampler: [
            sampler.y_scale * sampler.uniform(-1, 1),
            sampler.y_scale * sampler.uniform(2, 3),
            sampler.draw_position(0.25, 0.75),
            sampler.x_scale * sampler.uniform(0.04, 0.15),
        ],
        allows_offset=True,
    ),
    "richards": CurveFamily(
        "a/(1 + exp(b - c*x))^(1/d)",
        lambda sampler: [sampler.y_scale, *_draw_logit_line(sampler), sampler.uniform(0.5, 2)],
        allows_offset=True,
        relative_noise_range=(1e-3, 2e-2),
    ),
    "log-logistic-5": CurveFamily(
        "a + (b - a)/(1 + (x/c)^d)^f",
        lambda sampler: [
            sampler.y_scale * sampler.uniform(0, 0.3),
            sampler.y_scale * sampler.uniform(1, 2),
            sampler.x_scale * sampler.uniform(0.15, 0.4),
            sampler.uniform(2, 6),
            sampler.uniform(0.5, 2),
        ],
        relative_noise_range=(1e-4, 1e-2),
        row_count_range=(20, 80),
    ),
    "naka-rushton": CurveFamily(
        "a*x^b/(x^b + c^b) + d",
        lambda sampler: [
            sampler.y_scale,
            sampler.uniform(1.2, 5),
            sampler.x_scale * sampler.uniform(0.15, 0.5),
            sampler.y_scale * sampler.uniform(0, 0.3),
        ],
    ),
    "gompertz": CurveFamily(
        "a*exp(-b*exp(-c*x))",
        lambda sampler: [sampler.y_scale, sampler.uniform(2, 20), sampler.uniform(4, 10) / sampler.x_scale],
    ),
    "arctangent": CurveFamily(
        "a - b*x - atan(c/(x - d))/pi*f",
        lambda sampler: [
            sampler.y_scale * sampler.uniform(0, 1),
            sampler.y_scale * sampler.uniform(-0.1, 0.1) / sampler.x_scale,
            sampler.x_scale * sampler.uniform(0.1, 0.4),
            sampler.draw_position(1.01, 1.1),
            sampler.y_scale,
        ],
        allows_offset=True,
        relative_noise_range=(1e-4, 3e-3),
        row_count_range=(25, 60),
    ),
    "arctangent-step": CurveFamily(
        "a + b*atan((x - c)/d)",
        lambda sampler: [sampler.y_scale * sampler.uniform(-2, 2), *_draw_peak(sampler, 0.2, 0.8, 0.2)],
        allows_offset=True,
    ),
    "peak": CurveFamily(
        "a/c*exp(-0.5*((x - b)/c)^2)",
        lambda sampler: _draw_peak(sampler, 0.2, 0.8),
        allows_offset=True,
        row_count_range=(30, 80),
    ),
    "lorentzian": CurveFamily(
        "a/(1 + ((x - b)/c)^2) + d",
        lambda sampler: [*_draw_peak(sampler, 0.2, 0.8), sampler.y_scale * sampler.uniform(-1, 1)],
        allows_offset=True,
        row_count_range=(30, 80),
    ),
    "peaks-on-decay": CurveFamily(
        "a*exp(-b*x) + c*exp(-(x - d)^2/f^2) + g*exp(-(x - h)^2/k^2)",
        lambda sampler: [
            *_draw_decay(sampler, 1.5, 4),
            *_draw_peak(sampler, 0.25, 0.45),
            *_draw_peak(sampler, 0.55, 0.8),
        ],
        row_count_range=_MANY_ROWS,
    ),
    "three-peaks": CurveFamily(
        "a*exp(-((x - b)/c)^2) + d*exp(-((x - f)/g)^2) + h*exp(-((x - k)/m)^2)",
        lambda sampler: [
            *_draw_peak(sampler, 0.12, 0.3),
            *_draw_peak(sampler, 0.42, 0.58),
            *_draw_peak(sampler, 0.7, 0.88),
        ],
        allows_offset=True,
        row_count_range=_MANY_ROWS,
    ),
    "gamma-curve": CurveFamily(
        "a*x^b*exp(-x/c)", lambda sampler: [*_draw_power(sampler, 1, 4), sampler.x_scale * sampler.uniform(0.06, 0.2)]
    ),
    "wave": CurveFamily(
        "a*sin(2*pi*x/b + c) + d",
        lambda sampler: [
            sampler.y_scale,
            sampler.x_scale / sampler.uniform(1, 10),
            sampler.uniform(-3, 3),
            sampler.y_scale * sampler.uniform(-3, 3),
        ],
        allows_offset=True,
        row_count_range=(40, 120),
        relative_noise_range=(1e-2, 0.5),
    ),
    "damped-wave": CurveFamily(
        "a*exp(-b*x)*cos(c*x + d)",
        lambda sampler: [
            *_draw_decay(sampler, 1, 4),
            sampler.uniform(10, 60) / sampler.x_scale,
            sampler.uniform(-3, 3),
        ],
        row_count_range=(50, 120),
    ),
    "two-waves": CurveFamily(
        "a*cos(2*pi*x/b) + c*sin(2*pi*x/b) + d*cos(2*pi*x/f) + g*sin(2*pi*x/f) + h",
        lambda sampler: [
            *_draw_wave(sampler, 2, 5),
            *_draw_wave(sampler, 6, 14),
            sampler.y_scale * sampler.uniform(0, 10),
        ],
        row_count_range=(60, 170),
        relative_noise_range=(2e-2, 0.6),
    ),
    "broken-stick": CurveFamily(
        "a + b*max(x - c, 0)",
        lambda sampler: [
            sampler.y_scale * sampler.uniform(0, 2),
            sampler.draw_sign() * sampler.y_scale / sampler.x_scale,
            sampler.draw_position(0.2, 0.8),
        ],
        allows_offset=True,
    ),
    "two-slopes": CurveFamily(
        "a + b*x + c*max(x - d, 0)",
        lambda sampler: [
            sampler.y_scale,
            sampler.y_scale * sampler.uniform(-1, 1) / sampler.x_scale,
            sampler.draw_sign() * sampler.y_scale * sampler.uniform(1, 3) / sampler.x_scale,
            sampler.draw_position(0.25, 0.75),
        ],
        allows_offset=True,
        row_count_range=(20, 80),
    ),
    "capacity": CurveFamily(
        "a*min(1, b/x)", lambda sampler: [sampler.y_scale, sampler.x_scale * sampler.uniform(0.2, 0.6)]
    ),
    "two-predictors": CurveFamily(
        "a - b*z*exp(-c*x)",
        _draw_two_predictors,
        allows_offset=True,
        row_count_range=(30, 130),
    ),
    "probit-with-lapses": CurveFamily(
        "0.5 + (0.5 - c)*pnorm((x - a)/b)",
        lambda sampler: [
            sampler.draw_position(0.3, 0.6),
            sampler.x_scale * sampler.uniform(0.07, 0.2),
            sampler.uniform(0.005, 0.06),
        ],
        "binomial",
        row_count_range=(7, 14),
        allows_offset=True,
        bounds=_LAPSE_BOUNDS,
    ),
    "weibull-with-lapses": CurveFamily(
        "0.25 + (0.75 - c)*(1 - exp(-(x/a)^b))",
        lambda sampler: [
            sampler.x_scale * sampler.uniform(0.25, 0.5),
            sampler.uniform(1.5, 4),
            sampler.uniform(0.005, 0.06),
        ],
        "binomial",
        row_count_range=(7, 14),
        bounds=_LAPSE_BOUNDS,
    ),
    "guess-and-lapse": CurveFamily(
        "d + (1 - d - c)/(1 + exp(-(x - a)/b))",
        lambda sampler: [
            sampler.draw_position(0.35, 0.65),
            sampler.x_scale * sampler.uniform(0.05, 0.1),
            sampler.uniform(0.02, 0.1),
            sampler.uniform(0.02, 0.2),
        ],
        "binomial",
        row_count_range=(9, 16),
        allows_offset=True,
    ),
    "logistic-regression": CurveFamily(
        "1/(1 + exp(a - b*x))", _draw_logit_line, "binomial", row_count_range=(6, 14), allows_offset=True
    ),
    "forgetting": CurveFamily(
        "a*exp(-b*x) + c",
        lambda sampler: [
            sampler.uniform(0.4, 0.65),
            sampler.uniform(2, 8) / sampler.x_scale,
            sampler.uniform(0.05, 0.3),
        ],
        "binomial",
        row_count_range=(7, 14),
    ),
    "poisson-decay": CurveFamily(
        "a*exp(-b*x) + c",
        lambda sampler: [sampler.uniform(20, 500), sampler.uniform(3, 9) / sampler.x_scale, sampler.uniform(1, 10)],
        "poisson",
    ),
    "poisson-tuning": CurveFamily(
        "d + a*exp(-0.5*((x - b)/c)^2)",
        lambda sampler: [
            sampler.uniform(15, 100),
            sampler.draw_position(0.25, 0.75),
            sampler.x_scale * sampler.uniform(0.05, 0.15),
            sampler.uniform(1, 8),
        ],
        "poisson",
        row_count_range=(24, 80),
        allows_offset=True,
    ),
}
