#ifndef SHM_BUILT_IN_H
#define SHM_BUILT_IN_H

/* Every table that has an entry for each built-in operation is made from this list. */
#define FOR_EACH_BUILT_IN(X)                                                                       \
	X(PIXRING_QUANTIZE, quantize)                                                              \
	X(PIXRING_EQUALIZE, equalize)                                                              \
	X(PIXRING_CLAHE, clahe)                                                                    \
	X(PIXRING_HISTOGRAM, histogram)                                                            \
	X(PIXRING_MATCH, match)                                                                    \
	X(PIXRING_RESTORE, restore)                                                                \
	X(PIXRING_INVERT, invert)

#endif
