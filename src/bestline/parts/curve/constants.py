"""Every constant of the prior for f. Sizes are in sds of a Gaussian response, or the family's `unit` of its link."""

# The centre and spread of each hyperparameter's logarithm. The spreads are wide, so that the data choose.
PRIORS = {
    "slope_size": (-0.5, 1.0),
    # A line on the warped scale, as in a log law.
    "bend_size": (-1.5, 1.3),
    # One size for all of an input's curvature, so that a line stays one.
    "nonlinearity": (-0.6, 1.05),
    # Growth that goes on past the data. Few relations are cubic, but those that are can be exactly so.
    "quadratic_size": (-1.2, 1.4),
    "cubic_size": (-1.8, 2.3),
    # Each part's size over its length, which the data tell better than either.
    "smooth_slope": (-0.9, 1.45),
    "rough_slope": (-2.3, 1.8),
    # In sds of the warped input.
    "length_scale": (0.3, 0.9),
    # Knots that a narrow peak or a step asked for.
    "detail_size": (-2.0, 1.5),
    # An interaction's products fade by the decay's exponential with each order.
    "interaction_size": (-1.8, 1.4),
    "interaction_decay": (-0.3, 0.5),
    "season_size": (-1.0, 1.0),
    # A smooth's log size may change along its input, and with the log of the distance from the middle.
    "curve_tilt": (0.0, 0.35),
    "curve_power": (0.0, 0.7),
    # Each fine knot's rough part has a factor of its own, so that one kink does not make all of f rough.
    "local_size": (-0.2, 1.1),
}
# These are ratios to the input's nonlinearity.
RATIOS = ("quadratic_size", "cubic_size", "smooth_slope", "rough_slope")
# The coarsest resolution that is fine.
LOCAL_FROM = 3
# The level's sd is wide, since the response is centred.
LEVEL_SD = 2.5
# The inputs share the response's variance, so each one's size falls with their number to this power.
SHARING = 0.4
# For each unit of a warping's skew, an unwarped line and curve lose this much log size, since they rest on the few
# highest rows. The warped line gains up to the third, and the warped quadratic grows to the fourth.
LINE_FADE, CURVE_FADE, BEND_GAIN, WARPED_QUADRATIC = 0.2, 0.3, 1.0, 2.0
# The rough part's size grows with the spacing to this power, as under a Matérn 3/2 kernel.
ROUGHNESS = 1.5
# Where the noise is larger, so is the curvature: its log size follows this share of the noise's slope.
FOLLOWS_NOISE = 0.8
# A season may swell or slip by about this share, from the middle of the data to an end.
SEASON_DRIFT = 0.2

# A radial basis function's sd, in spacings. At this, their sum is flat to five digits.
WIDTH = 0.75
# Of the orthogonal polynomials, and the share of their weight that lies on an even grid instead of on the rows.
MOST_ORDER, GRID_SHARE = 8, 0.2

# Beyond the data the curve runs on for the first, plus the second over the noise, in sds of input and response.
LEAST_REACH, REACH = 0.5, 0.005
# It may then turn: by a multiple of its change over a further stretch of at most this many sds.
STRETCH = 0.5
# The sd of that multiple where the curve ran on far, and how much more where it stopped at once.
TURN, TURN_IF_STOPPED = 1.0, 2.4
# In noisy data, f's slope over the data's last `END` sds may change by this share, for at most this many sds.
END, LINE_TURN, LINE_STRETCH = 2.0, 0.4, 3.0
# The share of all turns that is kept under a link, whose inverse would make a wide turn move the mean.
TURN_UNDER_LINK = 0.4
