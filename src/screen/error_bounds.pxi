# From a key, a rough float32 cost, to proven bounds on the true distance, and back.
#
# Screens work in their own units: (x - origin) * scale, where a typical row has length near 1.
# They round row x and centre c to points X and C, and the key is a rounded cost between those.
# By the triangle inequality the true distance is within |x - X| + |c - C| of |X - C|.

# Coordinates are clamped to +-CLAMP, which keeps keys finite and never lengthens a distance, so
# lower bounds hold. Upper bounds hold for rows and distances under TRUSTED, which cannot involve
# a clamped point.
cdef float CLAMP = 2.0 ** 40
cdef float TRUSTED = 2.0 ** 37
# Added to every margin: covers float32 underflow here and float64 underflow in the reference.
cdef float FLOOR = 2.0 ** -40
cdef float UNIT = 2.0 ** -24    # float32 rounding, "u" in the derivations

ctypedef struct Errors:
    Metric metric
    float p
    float relative          # bounds a key's relative rounding, and that of the bounds below
    float center_error      # |c - C| is at most this,
    float center_ratio      # and at most this times (size + distance)
    float trusted_key


cdef inline vf rough_power(vf base, float p) noexcept nogil:
    """base ** p, as exp2(p log2 base); 0 below 2^-120, and at most about 2^100.

    With base = m 2^e and m in [0.707, 1.415], z = (m - 1) / (m + 1) is under 0.172, so three
    terms of 2 atanh z give log2 m to 2.2e-6. Rounding the product adds 2^-16, and six terms of
    the exponential 4e-6. In all, the relative error is under 2e-6 p + 2e-5.
    """
    cdef vi exponent = (as_ints(base) - vi_all(0x3f3504f3)) >> 23
    cdef vf m = as_floats(as_ints(base) - shift_left(exponent, 23))
    cdef vf z = (m - vf_all(1)) / (m + vf_all(1))
    cdef vf series = vf_fma(z * z, vf_all(0.57707802), vf_all(0.96179669))
    cdef vf log = vf_fma(vf_fma(z * z, series, vf_all(2.88539008)), z, to_floats(exponent))
    cdef vf raised = vf_min(vf_max(log * vf_all(p), vf_all(-121)), vf_all(100))
    cdef vi whole = round_to_ints(raised)
    cdef vf f = (raised - to_floats(whole)) * vf_all(0.69314718)
    series = vf_fma(vf_fma(f, vf_all(1 / 120.0), vf_all(1 / 24.0)), f, vf_all(1 / 6.0))
    series = vf_fma(vf_fma(vf_fma(series, f, vf_all(0.5)), f, vf_all(1)), f, vf_all(1))
    series = as_floats(as_ints(series) + shift_left(whole, 23))
    return if_less(vf_min(raised, log), vf_all(-120), vf_all(0), series)


cdef inline vf key_to_distance(const Errors* e, vf key) noexcept nogil:
    if e.metric == EUCLIDEAN:
        return vf_sqrt(key)
    return rough_power(key, 1 / e.p) if e.metric == MINKOWSKI else key


cdef inline vf distance_to_key(const Errors* e, vf distance) noexcept nogil:
    if e.metric == EUCLIDEAN:
        return distance * distance
    return rough_power(distance, e.p) if e.metric == MINKOWSKI else distance


cdef inline vf margin(const Errors* e, const Tile* t, int v, vf distance) noexcept nogil:
    """Bounds |x - X| + |c - C| for a centre at this distance, be it the true or the rounded one.

    A far centre has a large error, but only a far row feels it: |C| <= |X| + |X - C|.
    """
    return t.error[v] + vf_min(
        vf_all(e.center_ratio) * (t.size[v] + distance), vf_all(e.center_error))


cdef inline vf lower_bound(const Errors* e, const Tile* t, int v, vf key) noexcept nogil:
    """No centre with this key or a higher one is nearer than the result."""
    key = vf_max(vf_min(key, vf_all(e.trusted_key)) - t.slack[v], vf_all(0))
    cdef vf distance = key_to_distance(e, key) * vf_all(1 - e.relative)
    return distance - margin(e, t, v, distance)


cdef inline vf upper_bound(const Errors* e, const Tile* t, int v, vf key) noexcept nogil:
    """A centre with this key is no farther than the result."""
    key = vf_max(key, vf_all(0)) + t.slack[v]
    cdef vf distance = key_to_distance(e, key) * vf_all(1 + e.relative)
    distance = distance + margin(e, t, v, distance)
    return if_less(key, vf_all(e.trusted_key), distance, vf_all(INFINITY))


cdef inline vf upper_bound_at(const Errors* e, const Tile* t, int v, vf key,
                              vf center_error) noexcept nogil:
    """The same, where each lane's |c - C| is known."""
    key = vf_max(key, vf_all(0)) + t.slack[v]
    cdef vf distance = key_to_distance(e, key) * vf_all(1 + e.relative) + t.error[v] + center_error
    return if_less(key, vf_all(e.trusted_key), distance, vf_all(INFINITY))


cdef inline vf highest_key(const Errors* e, const Tile* t, int v, vf distance) noexcept nogil:
    """No centre within this distance has a higher key than the result."""
    distance = (distance + margin(e, t, v, distance)) * vf_all(1 + e.relative)
    cdef vf key = distance_to_key(e, distance) + t.slack[v]
    return if_less(key, vf_all(e.trusted_key), key, vf_all(INFINITY))


cdef inline (float, float) bracket_cost(double cost, double p, double resolution,
                                        double scale) noexcept nogil:
    """Bounds, in a screen's units, on the distance that has this reference cost.

    The cost errs by under (d / 8 + 8) 2^-53, which is below u, and the result rounds by u.
    """
    cdef double distance = scale * cost_to_distance(cost, p)
    cdef double doubt = 4 * UNIT * distance + FLOOR + scale * resolution
    return min(distance - doubt, TRUSTED), distance + doubt


cdef inline void set_errors(Tile* t, int v, vf size, vf error, vf slack) noexcept nogil:
    t.size[v] = size + error
    t.error[v] = if_less(size, vf_all(TRUSTED), error + vf_all(FLOOR), vf_all(INFINITY))
    t.slack[v] = slack + vf_all(2.0 ** -98)    # 2^20 terms that rough_power may drop
