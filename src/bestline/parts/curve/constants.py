"""Every constant of the prior for f. Sizes are in sds of a Gaussian response, log odds or log rates."""

# The centre and spread of each hyperparameter's logarithm. The spreads are wide, so that the data choose.
PRIORS = {
    "slope_size": (-0.5, 1.0),
    "bend_size": (-1.5, 1.3),
    # One size for all of an input's curvature, so that a line stays one. The next four are ratios to it.
    "nonlinearity": (-0.6, 1.05),
    "quadratic_size": (-1.2, 1.4),
    "cubic_size": (-1.8, 2.3),
    "smooth_slope": (-0.9, 1.45),
    "rough_slope": (-2.3, 1.8),
    # In sds of the warped input.
    "length_scale": (0.3, 0.9),
    "detail_size": (-2.0, 1.5),
    "interaction_size": (-1.8, 1.4),
    "interaction_decay": (-0.3, 0.5),
    "season_size": (-1.0, 1.0),
    # A smooth's log size may change along its input, and with the log of the distance from the middle.
    "curve_tilt": (0.0, 0.35),
    "curve_power": (0.0, 0.7),
    "local_size": (-0.2, 1.1),
}
RATIOS = ("quadratic_size", "cubic_size", "smooth_slope", "rough_slope")
LOCAL_FROM = 3
BOWL = 2.0
LINE_FADE, BEND_GAIN = 0.2, 1.0
QUADRATIC_POWER, CUBIC_POWER, SKEW_FADE, COARSE, ROUGH_LENGTH = 0.0, 0.0, 0.3, 2.0, 1.0
# The level's sd is wide, since the response is centred.
LEVEL_SD = 2.5
# The inputs share the response's variance, so each one's size falls with their number to this power.
SHARING = 0.4
# The rough part's size grows with the spacing to this power, as under a Matérn 3/2 kernel.
ROUGHNESS = 1.5
# A season may swell or slip by about this share, from the middle of the data to an end.
SEASON_DRIFT = 0.2

# A radial basis function's sd, in spacings. At this, their sum is flat to five digits.
WIDTH = 0.75
# Of the orthogonal polynomials, and the share of their weight that lies on an even grid instead of on the rows.
MOST_ORDER, GRID_SHARE = 8, 0.2

# Beyond the data the curve runs on for this many sds of the input, over the noise in sds of the response.
REACH = 0.05
# It may then turn: by a multiple of its change over a further stretch of at most this many sds.
STRETCH = 0.5
# The sd of that multiple where the curve ran on far, and how much more where it stopped at once.
TURN, TURN_IF_STOPPED = 0.7, 3.2
# Where the curve stopped, the line turns with it: by this share of its slope, over at most this many sds.
LINE_TURN, LINE_STRETCH = 0.7, 3.0
