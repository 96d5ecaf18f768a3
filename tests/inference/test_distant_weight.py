"""Weight, poles and ridges far from the peak, each of which would give a plausible wrong number."""

import mpmath as mp
import pytest
from digits import assert_digits

import families
from derive import DoesNotExist, Family, InvalidInput, N, NoClosedForm, PrecisionNotReached, Prior, mdl, projected_bayes
from derive import bias_corrected as corrected

LINE, PLANE = Family("t^2/2", "t"), Family("(a^2 + b^2)/2", "a b")
NORMAL, EXPONENTIAL = families.normal(), families.exponential()


def mean_of(log_density, points, observable=lambda t: t):
    mass, moment = (mp.quad(lambda t, f=f: mp.exp(log_density(t)) * f(t), points) for f in (lambda t: 1, observable))
    return moment / mass


def around(centres, width):
    return sorted(centre + k * width for centre in centres for k in (-14, -4, 0, 4, 14))


@pytest.mark.parametrize(("sharpness", "mean"), [(200, 2), (1000, 0.5), (10**6, 2)])
def test_a_periodic_prior(sharpness, mean):
    def expected():
        points = around([2 * mp.pi * k for k in range(-2, 3)], mp.mpf(sharpness) ** -0.5)
        return [mean_of(lambda t: sharpness * (mp.cos(t) - 1) - (t - mean) ** 2 / 2, points)]

    assert_digits(projected_bayes(LINE, f"exp({sharpness}*cos(t))").evaluate(1, mean, 15).eta, expected, 15)


@pytest.mark.parametrize("digits", [6, 12, 15])
@pytest.mark.parametrize(("centre", "power"), [(30, 66), (50, 155), (50, 163)])
def test_a_student_prior_in_conflict_with_the_data(centre, power, digits):
    def expected():
        points = [*range(-10, centre - 2, 3), *mp.linspace(centre - 2, centre + 2, 21)]
        return [mean_of(lambda t: centre**2 / 2 - t * t / 2 - power * mp.log(1 + (t - centre) ** 2), points)]

    assert_digits(
        projected_bayes(LINE, f"1/(1 + (t - {centre})^2)^{power}").evaluate(1, 0, digits).eta, expected, digits
    )


def test_a_second_mode_of_the_semi_conjugate_normal():
    """With the variance integrated out, the mean has density exp(-(m - 30)²/2) (m² + v)^(-N/2)."""

    def expected():
        points = [-2, -0.5, -0.1, 0, 0.1, 0.5, 2, *range(4, 44, 2)]
        return [mean_of(lambda m: 330 - (m - 30) ** 2 / 2 - 50 * mp.log(m * m + mp.mpf("0.085")), points)]

    estimator = projected_bayes(NORMAL, Prior("exp(-(mean - 30)^2/2)/variance", "standard"))
    assert_digits(estimator.evaluate(100, [0, "0.085"], 6).eta[:1], expected, 6)


def test_an_observable_that_lives_far_away():
    assert projected_bayes(LINE, "1").posterior(1, 0, 12).expectation("1 + exp(40*t - 800)") == 2


def test_the_lattice_refuses_several_peaks():
    prior = "exp(-(a^2 - 16)^2)/(1 + b^2 + c^2 + d^2)"
    with pytest.raises(PrecisionNotReached, match="several peaks"):
        projected_bayes(Family("(a^2 + b^2 + c^2 + d^2)/2", "a b c d"), prior).evaluate(1, [0.1, 1, 1, 1])


@pytest.mark.parametrize(
    ("estimator", "n", "mean"),
    [
        (projected_bayes(families.gamma().restrict("shape > 1/1000")), 1000, [0, 2]),
        (projected_bayes(families.gamma().restrict("shape > 1e-6")), "999999.99", [0, 2]),
        (projected_bayes(PLANE, "1/((b - a^2)^2 + (a - 3)^2)"), 100, [0, 0]),
        (projected_bayes(PLANE, "1/(2 - cos(a) - exp(-(b - 5)^2))"), 100, [1, 0]),
        (projected_bayes(LINE, "1/Abs(t^3 - t - 30)"), 100, 1),
        (projected_bayes(EXPONENTIAL, "1/(log(2 + 1/rate)^50*rate)"), "0.999", 1),
        (mdl(EXPONENTIAL, "1/(log(2 + 1/rate)^5*rate^2)"), "0.999", 1),
        (mdl(NORMAL, Prior("exp(mean)/variance", "standard")), 1000, [0, 1]),
    ],
    ids=repr,
)
def test_nothing_finite_is_returned(estimator, n, mean):
    with pytest.raises(DoesNotExist):
        estimator.evaluate(n, mean, 8)


def test_students_t_has_no_moment_generating_function():
    with pytest.raises(DoesNotExist, match="infinite"):
        projected_bayes(NORMAL).posterior(1000, [1, 2]).expectation("exp(mean/10)")


def test_what_only_just_exists():
    def expected():
        def log_density(y):
            return mp.mpf("1.001") * (y - mp.exp(y)) + 5 * mp.log(mp.log(2 + mp.exp(-y)))

        return [mean_of(log_density, [-1e5, -3e4, -1e4, -3000, -1000, -100, -10, 0, 2, 5], lambda y: mp.exp(-y))]

    assert_digits(projected_bayes(EXPONENTIAL, "log(2 + 1/rate)^5/rate").evaluate("1.001", 1, 12).eta, expected, 12)
    assert projected_bayes(LINE, "exp(t^2/2)/(1 + t^2)^2").evaluate(1, 0, 12).eta == (0,)


@pytest.mark.parametrize("prior", ["log(2 + 1/rate)/rate", "1/(log(2 + 1/rate)*rate)"])
def test_a_logarithm_does_not_move_the_threshold(prior):
    assert projected_bayes(EXPONENTIAL, prior).assumptions().condition == (N > 1)


def test_formulas_that_would_not_be_minima():
    with pytest.raises(NoClosedForm, match="unbounded below"):
        mdl(families.poisson(), Prior("exp(a*rate^2)", "standard", constants="a")).formula()
    formula = mdl(NORMAL, Prior("exp(mean^2/variance)", "standard")).formula()
    at = dict(zip(formula.symbols, [1, 1], strict=True))
    assert [bool(formula.condition.subs({N: n, **at})) for n in (2.5, 3.5, 4.5)] == [False, False, True]


def test_large_coefficients_factor():
    def expected():
        return [
            mean_of(
                lambda t: 45 - 5 * t * t - 10 * mp.log(1 + 10**4 * (t - 3) ** 2), [-3, 0, 2, *around([3], 0.003), 5]
            )
        ]

    assert_digits(projected_bayes(LINE, "1/(1 + 10000*(t - 3)^2)^10").evaluate(10, 0, 8).eta, expected, 8)


def test_coordinates_that_need_care():
    assert families.bernoulli().fisher({"u": "asin(sqrt(p))"})[0] == 4
    with pytest.raises(InvalidInput, match="singular"):
        corrected(LINE, {"u": "t^3"}).evaluate(1, 1)
