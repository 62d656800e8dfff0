"""Rules for acting."""

import numpy as np

from gridcast.decisions.triggers import Rule, ZoneRecord, acting_threshold
from gridcast.folds import Scheme


def test_todays_decision_uses_no_year_that_had_not_ended():
    years, chance = np.arange(1981, 2021), np.linspace(1, 60, 40)[None]
    record = ZoneRecord(["all"], years, chance, chance * 0 + 20, (chance > 40) * 1.0, Scheme())
    then = record.before(2011).triggers(Rule(), np.array([42.0]), np.array([True]))
    assert then["threshold"].item() == acting_threshold(chance[:, :30], Rule().one_year_in).item()
    assert (then["act"].item(), then["years"].item()) == (True, 30)
