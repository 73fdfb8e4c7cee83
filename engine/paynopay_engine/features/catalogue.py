"""Every feature, in the order in which decisions give them. Each is defined in `groups`."""

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.features.groups import balances, flows, income, item, overdrafts

GROUPS = (item.GROUP, flows.GROUP, income.GROUP, balances.GROUP, overdrafts.GROUP)
DEFINITIONS = [feature for group in GROUPS for feature in group.features]

FEATURES = {group.title: {f.name: f.description for f in group.features} for group in GROUPS}
FEATURE_NAMES = [feature.name for feature in DEFINITIONS]
DEFINITION = {feature.name: feature for feature in DEFINITIONS}
COLUMN = {name: index for index, name in enumerate(FEATURE_NAMES)}

Matrix = NDArray[np.float32]  # a row for each request and a column for each feature
