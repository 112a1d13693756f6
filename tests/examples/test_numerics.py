"""The numerical examples, against NumPy, SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from scipy.linalg import block_diag
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF

from examples import gaussian_process, kalman, ode


@pytest.mark.parametrize(("n", "m", "steps"), [(3, 2, 6), (2, 4, 3)])
def test_the_kalman_filter_equals_conditioning_on_all_observations_at_once(n, m, steps):
    rng = np.random.default_rng(0)
    f, h = rng.normal(0, 0.6, (n, n)), rng.normal(size=(m, n))
    q, r, p = (np.cov(rng.normal(size=(size, 20))) for size in (n, m, n))
    start, observations = rng.normal(size=n), rng.normal(size=(steps, m))

    # Every state is linear in the first one and in the noise of each step.
    causes = block_diag(p, *[q] * steps)
    mean = np.concatenate([start, np.zeros(n * steps)])
    state, sensed, expected = np.eye(n, len(mean)), np.empty((0, len(mean))), []
    for step in range(1, steps + 1):
        state = f @ state + np.eye(n, len(mean), k=n * step)
        sensed = np.vstack([sensed, h @ state])
        spread = sensed @ causes @ sensed.T + block_diag(*[r] * step)
        surprise = observations[:step].ravel() - sensed @ mean
        expected.append(state @ (mean + causes @ sensed.T @ np.linalg.solve(spread, surprise)))

    means = kalman.track(kalman.System(f, q, h, r), kalman.Belief(start, p), observations)
    np.testing.assert_allclose(means, expected, atol=1e-9)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-3)])
def test_the_gaussian_process_equals_scikit_learns(dtype, tolerance):
    rng = np.random.default_rng(0)
    x, y, queries = (rng.normal(size=shape).astype(dtype) for shape in [(12, 2), 12, (5, 2)])
    reference = GaussianProcessRegressor(RBF(0.75), alpha=0.125, optimizer=None).fit(x, y)
    mean, deviation = reference.predict(queries, return_std=True)

    ours = gaussian_process.posterior(x, y, queries, 0.75, noise=0.125)
    assert [part.dtype for part in ours] == [dtype, dtype]
    np.testing.assert_allclose(ours, [mean, deviation**2], atol=tolerance)
    evidence = gaussian_process.log_evidence(x, y, 0.75, noise=0.125)
    np.testing.assert_allclose(evidence, reference.log_marginal_likelihood(), atol=tolerance)


def test_the_ode_solver_follows_scipys_path():
    def slope(t, y):
        return [1.5 * y[0] - y[0] * y[1], 0.5 * y[0] * y[1] - 3 * y[1]]

    times, path = ode.solve([10.0, 5.0], [1.5, 1.0, 3.0, 0.5], 5.0)
    assert (float(times[0]), float(times[-1])) == (0.0, 5.0)
    expected = solve_ivp(slope, (0, 5), [10, 5], t_eval=times.numpy(), rtol=1e-11, atol=1e-11)
    np.testing.assert_allclose(path, expected.y.T, atol=1e-5)


@pytest.mark.parametrize(
    ("example", "words"),
    [(kalman, "estimated 0.4"), (gaussian_process, "sin(4.0) = -0.76"), (ode, "0.2872 prey")],
)
def test_each_runs_as_a_script(example, words, capsys):
    example.main()
    assert words in capsys.readouterr().out
