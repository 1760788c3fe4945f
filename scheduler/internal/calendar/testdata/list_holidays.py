"""Prints each region's holidays as the Python package `holidays` has them, for holidays_test.go.

    pip install holidays
    python3 list_holidays.py 2027 2036 < holidays.txt > new.txt && mv new.txt holidays.txt

The regions are the first word of each line of input.
"""
import sys

import holidays

# These say which of the package's lists one of our codes means.
SELECTIONS = {
    "CA": {"categories": ("government",)},
    "GB": {"subdiv": "ENG"},
    "SE": {"categories": ("public", "de_facto"), "include_sundays": False},
}


def days_off(code, year):
    if code == "ECB":
        return holidays.financial_holidays("ECB", years=year)
    country, _, part = code.partition("-")
    selection = {"subdiv": part or None, **SELECTIONS.get(code, {})}
    return getattr(holidays, country)(years=year, **selection)


first, last = int(sys.argv[1]), int(sys.argv[2])
print(f"# From holidays {holidays.__version__} (MIT licence), by list_holidays.py.")
for code in sorted({line.split()[0] for line in sys.stdin if not line.startswith("#")}):
    for year in range(first, last + 1):
        print(code, year, *(f"{day:%m-%d}" for day in sorted(days_off(code, year)) if day.year == year))
