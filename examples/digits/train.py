"""Scores a support vector machine on scikit-learn's 1,797 handwritten digits.

It is an ordinary program that knows nothing of Covey: settings come in as arguments, and results go
out as lines such as "accuracy=0.98".
"""

import argparse

from sklearn.datasets import load_digits
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.svm import SVC


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--c", type=float, default=1.0, help="the cost of a misplaced image")
    parser.add_argument("--gamma", type=float, default=1e-3, help="how local the kernel is")
    settings = parser.parse_args()

    images, labels = load_digits(return_X_y=True)
    model = SVC(C=settings.c, gamma=settings.gamma)
    # Every trial gets the same folds, so that their scores can be compared.
    folds = StratifiedKFold(n_splits=5, shuffle=True, random_state=0)
    scores = cross_val_score(model, images, labels, cv=folds)
    print(f"accuracy={scores.mean():.4f} spread={scores.std():.4f}")


if __name__ == "__main__":
    main()
