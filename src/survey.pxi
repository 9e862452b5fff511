# What the search for a better optimum asks of a clustering: where a centre is wanted, and where
# one can be spared. Both answers come from the reference distance, in a fixed order.

def survey_errors(cnp.ndarray labels, cnp.ndarray costs, cnp.ndarray uniforms):
    """Each cluster's total cost, and one of its rows, drawn in proportion to its cost.

    `uniforms` holds one draw for each cluster. A cluster without cost gets row 0.
    """
    cdef cnp.npy_intp k = len(uniforms)
    cdef cnp.ndarray errors = cnp.PyArray_ZEROS(1, &k, cnp.NPY_DOUBLE, 0)
    cdef cnp.ndarray drawn = cnp.PyArray_ZEROS(1, &k, cnp.NPY_INTP, 0)
    cdef double* error = <double*>data_or_null(errors)
    cdef Py_ssize_t* row = <Py_ssize_t*>data_or_null(drawn)
    cdef const int* label = <int*>data_or_null(labels)
    cdef const double* cost = <double*>data_or_null(costs)
    cdef Py_ssize_t i
    for i in range(len(labels)):
        error[label[i]] += cost[i]
    cdef cnp.ndarray targets = errors * uniforms
    cdef double* remaining = <double*>data_or_null(targets)
    for i in range(len(labels)):
        if remaining[label[i]] >= 0 and cost[i] > 0:
            remaining[label[i]] -= cost[i]
            row[label[i]] = i
    return errors, drawn


@cython.final
cdef class Mergers(Worker):
    """For each of the ruler's centres, the partner that is cheapest to merge with, and the price.

    The price is Ward's: the rise of a Euclidean objective, and a guide for the others.
    """

    cdef readonly cnp.ndarray partners, prices
    cdef Ruler ruler
    cdef const double* weights
    cdef int* partner_of
    cdef double* price_of

    def __init__(self, Ruler ruler, cnp.ndarray weights):
        self.ruler, self.threads = ruler, ruler.threads
        self.weights = <double*>data_or_null(weights)
        self.partners = new_array(ruler.k, cnp.NPY_INT32)
        self.prices = new_array(ruler.k, cnp.NPY_DOUBLE)
        self.partner_of = <int*>data_or_null(self.partners)
        self.price_of = <double*>data_or_null(self.prices)
        self.run(<Task>Mergers.find_partner, ruler.k, ruler.k * (ruler.d + 20.0) * ruler.k / 4)

    cdef void find_partner(self, Py_ssize_t j, int thread) noexcept nogil:
        cdef Row center = Row(<char*>self.ruler.center(j), FLOAT64, 1)
        cdef double price, best = INFINITY, weight = self.weights[j]
        cdef Py_ssize_t other, partner = j
        for other in range(self.ruler.k):
            price = reference_cost(center, self.ruler.center(other), self.ruler.d, self.ruler.p)
            price *= self.weights[other] / (weight + self.weights[other]) if weight else 0
            if price < best and other != j:
                best, partner = price, other
        self.partner_of[j], self.price_of[j] = partner, best * weight
