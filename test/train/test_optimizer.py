import keras
import numpy as np
import pytest
import tensorflow as tf
from pytest import approx

from detext.args.groups import OptimizerArgs
from detext.train.loop.optimizer import Gradient, Optimizer

RATE = 0.1
every_rule = pytest.mark.parametrize("rule", ["sgd", "adam", "adamw", "lamb"])


class Trained:
    """An optimizer with variables of its own, which start at `initial`."""

    def __init__(self, rule, *initial, l1=0.0, l2=0.0, **flags):
        self.variables = [tf.Variable(np.float32(values)) for values in initial]
        named = {str(index): [variable] for index, variable in enumerate(self.variables)}
        args = OptimizerArgs(**{"optimizer": rule, "max_gradient_norm": 0, **flags})
        self.optimizer, self.steps = Optimizer(args, named, dict.fromkeys(named, RATE), l1, l2), 0

    def step(self, *gradients, rows=None, factor=1.0):
        self.steps += 1
        rows = None if rows is None else tf.constant(rows, tf.int32)
        given = {key: Gradient(tf.constant(np.float32(values)), rows) for key, values in enumerate(gradients)}
        return float(self.optimizer.apply(given, tf.constant(float(self.steps)), tf.constant(factor)))

    def __getitem__(self, index):
        return self.variables[index].numpy()


def in_keras(rule):
    if rule == "sgd":
        return keras.optimizers.SGD(RATE)
    if rule == "adam":
        return keras.optimizers.Adam(RATE, epsilon=1e-7)
    if rule == "lamb":
        return keras.optimizers.Lamb(RATE, epsilon=1e-6)
    return keras.optimizers.AdamW(RATE, weight_decay=0.1, epsilon=1e-6)


@every_rule
def test_a_matrix_moves_as_in_keras(rule):
    rng = np.random.default_rng(0)
    start = np.float32(rng.normal(size=(4, 3)))
    # Keras's LAMB decays outside the trust ratio, so its decay is checked by hand below.
    ours = Trained(rule, start, weight_decay=0 if rule == "lamb" else 0.1)
    theirs, optimizer = keras.Variable(start), in_keras(rule)
    for gradient in np.float32(rng.normal(size=(10, 4, 3))):
        ours.step(gradient)
        optimizer.apply([tf.constant(gradient)], [theirs])
    assert ours[0] == approx(theirs.numpy(), abs=2e-4)


def test_lamb_scales_the_step_with_its_decay_to_the_size_of_the_weights():
    trained = Trained("lamb", [[3, 4]], weight_decay=0.5)
    trained.step([[2, -7]])
    direction = np.array([1 + 0.5 * 3, -1 + 0.5 * 4])
    assert trained[0][0] == approx([3, 4] - RATE * 5 * direction / np.linalg.norm(direction), rel=1e-4)


def test_lamb_moves_a_matrix_of_zeros():
    trained = Trained("lamb", [[0, 0]])
    trained.step([[2, -7]])
    assert trained[0][0] == approx([-RATE, RATE], rel=1e-4)


@pytest.mark.parametrize("rule", ["adamw", "lamb"])
def test_biases_are_spared_decay_and_scaling(rule):
    trained = Trained(rule, [3, 4], weight_decay=0.5)
    trained.step([2, 0])
    assert trained[0] == approx([3 - RATE, 4])


def test_without_bias_correction_the_first_step_is_longer():
    trained = Trained("adamw", [0], use_bias_correction_for_adamw=False)
    trained.step([1])
    assert trained[0] == approx([-3.162 * RATE], rel=1e-3)


@every_rule
def test_the_rate_factor_scales_the_whole_step(rule):
    full, half = Trained(rule, [[3, 4]]), Trained(rule, [[3, 4]])
    full.step([[1, -2]])
    half.step([[1, -2]], factor=0.5)
    assert half[0] == approx((full[0] + [3, 4]) / 2)


@every_rule
def test_used_rows_move_as_a_dense_matrix_and_the_rest_stay(rule):
    rng, rows = np.random.default_rng(0), [4, 1, 2]
    start = np.float32(rng.normal(size=(6, 3)))
    flags = {"l1": 0.01, "l2": 0.1, "max_gradient_norm": 1.0}
    table, dense = Trained(rule, start, **flags), Trained(rule, start[rows], **flags)
    for gradient in rng.normal(size=(5, 3, 3)):
        assert table.step(gradient, rows=rows) == approx(dense.step(gradient))
    assert table[0][rows] == approx(dense[0], abs=1e-6)
    assert (table[0][[0, 3, 5]] == start[[0, 3, 5]]).all()


@every_rule
def test_momentum_does_not_move_a_row_that_a_step_leaves_out(rule):
    trained = Trained(rule, np.ones((2, 2)))
    trained.step([[1, 1]], rows=[0])
    before = trained[0]
    assert trained.step(np.zeros((0, 2)), rows=[]) == 0
    assert (trained[0] == before).all()


@pytest.mark.parametrize(("limit", "scale"), [(1, 0.2), (10, 1), (0, 1)])
def test_clipping_uses_the_norm_of_all_gradients(limit, scale):
    trained = Trained("sgd", [0], [[0]], max_gradient_norm=limit)
    assert trained.step([3], [[4]]) == approx(5)
    assert (trained[0][0], trained[1][0, 0]) == approx((-RATE * 3 * scale, -RATE * 4 * scale))


@every_rule
def test_a_gradient_of_zero_is_clipped_safely(rule):
    trained = Trained(rule, [[1, 2]], max_gradient_norm=1, weight_decay=0)
    trained.step([[0, 0]])
    assert trained[0].tolist() == [[1, 2]]


def test_l1_and_l2():
    trained = Trained("sgd", [2, -3, 0], l1=0.5, l2=0.25)
    trained.step([1, 1, 1])
    assert trained[0] == approx([2 - RATE * (1 + 0.5 + 1), -3 - RATE * (1 - 0.5 - 1.5), -RATE])


def test_penalties_are_clipped_with_the_gradient():
    trained = Trained("sgd", [3, 4], l2=0.5, max_gradient_norm=1)
    assert trained.step([0, 0]) == approx(5)
    assert trained[0] == approx([3 - RATE * 0.6, 4 - RATE * 0.8])


def test_each_variable_has_its_own_rate_and_one_without_is_frozen():
    variables = {name: [tf.Variable([0.0])] for name in ("fast", "frozen", "slow")}
    optimizer = Optimizer(OptimizerArgs(optimizer="adam"), variables, {"fast": 1.0, "slow": 0.01}, 0, 0)
    optimizer.apply(dict.fromkeys([0, 1], Gradient(tf.ones(1))), tf.constant(1.0), tf.constant(1.0))
    assert [float(parts[0][0]) for parts in variables.values()] == approx([-1, 0, -0.01], rel=1e-4)
    assert sorted(optimizer.state()) == [f"optimizer/{name}/{n}" for name in ("fast", "slow") for n in (0, 1)]


@every_rule
def test_its_state_is_enough_to_continue(rule):
    first = Trained(rule, [[1, 2]])
    first.step([[3, -1]])
    second = Trained(rule, first[0])
    second.steps = 1
    for name, [moment] in first.optimizer.state().items():
        second.optimizer.state()[name][0].assign(moment)
    for trained in (first, second):
        trained.step([[-1, 5]])
    assert (first[0] == second[0]).all()
