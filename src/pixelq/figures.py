"""Numbers for people to read, whatever the size of a game's rewards."""


def figure(value: float, sign: str = "", digits: int = 4) -> str:
    """To that many significant digits, but never short of the units: 1.5e-06, 12.35, 1,234,568.

    `sign` is "+" to show that too.
    """
    whole = 10 ** (digits - 1) <= abs(value) < 1e12
    return f"{value:{sign},.0f}" if whole else f"{value:{sign}z,.{digits}g}"
