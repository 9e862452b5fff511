# Where a centre can be spared.

def cheapest_mergers(ExactCosts exact, weights):
    """For each of the present centres, the partner that is cheapest to merge with, and the price.

    The price is Ward's: the rise of a Euclidean objective, and a guide for the others.
    """
    cdef Mergers job = Mergers()
    cdef Py_ssize_t k = exact.k
    partners, prices = new_array(k, cnp.NPY_INT32), new_array(k, cnp.NPY_DOUBLE)
    job.exact, job.weights = exact, doubles_in(weights, k)
    job.partner_of, job.price_of = ints_out(partners, k), doubles_out(prices, k)
    exact.team.run(job, <Task>Mergers.find_partner, k, k * (exact.d + 20.0) * k / 4)
    return partners, prices


@cython.final
cdef class Mergers:
    cdef ExactCosts exact
    cdef const double* weights
    cdef int* partner_of
    cdef double* price_of

    cdef void find_partner(self, Py_ssize_t j, int thread) noexcept nogil:
        cdef Row center = Row(<char*>self.exact.center(j), FLOAT64, 1)
        cdef double price, best = INFINITY, weight = self.weights[j]
        cdef Py_ssize_t other, partner = j
        for other in range(self.exact.k):
            price = reference_cost(center, self.exact.center(other), self.exact.d, self.exact.p)
            price *= self.weights[other] / (weight + self.weights[other]) if weight else 0
            if price < best and other != j:
                best, partner = price, other
        self.partner_of[j], self.price_of[j] = partner, best * weight
