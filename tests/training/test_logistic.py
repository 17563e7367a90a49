import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from eartune.training.logistic import fit_logistic


def test_the_fit_is_scikit_learns():
    torch.manual_seed(0)
    classes = torch.arange(90) % 3
    features = torch.randn(90, 6) * torch.arange(1, 7) + classes[:, None] + 50
    standard = StandardScaler().fit_transform(features.double())
    for fit in fit_logistic(features, classes, 3, [0.3, 0.01]):
        oracle = LogisticRegression(alpha=90 * fit.penalty, tol=1e-8).fit(standard, classes)
        found = (features.double() @ fit.weight + fit.bias).softmax(-1)
        assert found.numpy() == pytest.approx(oracle.predict_proba(standard), abs=1e-3)
