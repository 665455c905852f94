"""Three classes in a row: one-versus-all's problem is inseparable, and global learning is perfect.

No line has the middle class on one side and both of its neighbours on the other. Global learning
asks less: only that the right class outscore the others.
"""

import numpy as np

import margrave as mg

rng = np.random.default_rng(0)
y = np.repeat(["left", "middle", "right"], 100)
centres = np.repeat([[-3, 0], [0, 0], [3, 0]], 100, axis=0)
X = centres + rng.uniform(-1, 1, centres.shape)

together = mg.Classifier(learning="global", C=10, tol=1e-3).fit(X, y)
print(f"Global learning gets {together.score(X, y):.0%} of the rows right")
assert together.score(X, y) == 1

# The middle class's own classifier can do no better than to reject every row. Taking the highest
# score may hide that, but only because the other two reject the middle rows more firmly.
apart = mg.Classifier(learning="local", C=10, tol=1e-3).fit(X, y)
n_accepted = np.sum(apart.decision_function(X)[y == "middle", 1] > 0)
print(f"'Middle against the rest' accepts {n_accepted} of its 100 rows")
assert n_accepted == 0

# A perceptron stops making mistakes only if its problem is separable.
mistakes = {}
for learning in "global", "local":
    perceptron = mg.Classifier(learning=learning, solver="perceptron", max_iter=100).fit(X, y)
    mistakes[learning] = perceptron.history_[-1]["training_loss"]
    print(f"The {learning} perceptron makes {mistakes[learning]:.0f} mistakes in its last pass")
assert mistakes["global"] == 0
assert mistakes["local"] > 100
