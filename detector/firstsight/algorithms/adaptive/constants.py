"""The default detector's constants. docs/adaptive.md explains the method that they belong to.

Distances are in radii, so none depends on the data's units. Lesser constants, such as a
filter's friction, stand at the top of the one module that uses them.
"""

# What decides an answer.
UNKNOWN_RATE = 0.02  # Of rows like the training rows, at most this share is unknown.
HEAVY_TAIL = 8.0  # A column is compressed if, within a class, it strays this many usual deviations.
DAMPING = 1.0  # A direction with this many times the mean variance loses half of its own.
GLITCH = 2.0  # A glitch is more than this many of its feature's ranges from its class's median.
PACE = 0.05  # The share of the way to a row that a micro-cluster moves, at the most.
OVERDUE = 10  # A class or a micro-cluster is absent once it has missed this many rows.
NEAR_COPY = 0.15  # Rows within this share of the typical squared radius are one node.
LONGEST = 3.0  # No edge of the graph is longer than this many times the reach.
INSIDE = 0.5  # A row this many class radii from a trained micro-cluster is never new ground.
EXCESS = 2.25  # New ground has this many times the recent rows that its training rows explain.
EVIDENCE = 1.5  # A new pattern lacks this many standard deviations' worth of training rows.
LINKED = 0.004  # Communities are one group if this share of the smaller one's links joins them.
LOYALTY = 2.5  # That share falls this many times for one name, and rises by its square for two.
SURELY_LINKED = 0.06  # It never rises above this.
JUMP = 1.4  # A group joins a label within this many class radii,
MARGIN = 2.0  # if every other trained class is this many times as far.
CONTRAST = 8.0  # A new pattern is this many times as dense as the unknowns around it,
WIDEST = 4.0  # and its radius is at most this many times that of a trained class.

# What a labelled row is weighed against.
TRAINED_SUPPORT = 6.0  # A micro-cluster's label stands until this many rows in a row deny it.
FOUND_SUPPORT = 0.2  # What discovery's own choice of a label weighs.

# Sizes, which trade speed and memory for detail.
TRAINING_ROWS = 6000  # Training learns from at most this many.
CLUSTERS = 512  # The trained classes share this many micro-clusters, and the stream adds as many.
CELL = 5  # Discovery makes a micro-cluster for about this many rows or more.
NEIGHBOURS = 10
REFERENCE_NODES = 1000
RECENT_NODES = 2000
RECENT = 512  # Rows over which a micro-cluster's traffic is averaged.
BATCH = 200  # Rows kept between two discoveries.
STRIDE_EVERY = 8192  # The share of rows kept falls as 1, 1/2, 1/3 and so on, a step in this many,
MAX_STRIDE = 128  # down to one row in this many,
FAR_STRIDE = 16  # or one far row in this many.
