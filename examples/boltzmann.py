"""Boltzmann exploration: pixelq train flappy --explore boltzmann:explore

Each action is played with a chance in proportion to exp(Q / temperature), so a clearly bad one is
seldom tried. The temperature falls as the run goes on.
"""

HOT, COLD = 0.03, 0.001


def explore(q_values, progress, random):
    temperature = HOT * (COLD / HOT) ** progress
    # The largest value after adding Gumbel noise is a draw with exactly those chances.
    return (q_values / temperature + random.gumbel(size=q_values.shape)).argmax(1)
