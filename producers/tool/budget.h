/* A limit that threads share. A taker who wants more than the limit gets it all, alone. */
#ifndef PRODUCERS_TOOL_BUDGET_H
#define PRODUCERS_TOOL_BUDGET_H

#include <pthread.h>
#include <stdint.h>

struct budget {
	uint64_t limit, taken;
	pthread_mutex_t lock;
	pthread_cond_t freed;
};

#define BUDGET(limit)                                                                              \
	{                                                                                          \
		limit, 0, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER                      \
	}

/* Blocks. Give back what you hold before you take again. */
static inline void budget_take(struct budget *budget, uint64_t amount)
{
	pthread_mutex_lock(&budget->lock);
	while (budget->taken && budget->taken + amount > budget->limit)
		pthread_cond_wait(&budget->freed, &budget->lock);
	budget->taken += amount;
	pthread_mutex_unlock(&budget->lock);
}

static inline void budget_give(struct budget *budget, uint64_t amount)
{
	pthread_mutex_lock(&budget->lock);
	budget->taken -= amount;
	pthread_cond_broadcast(&budget->freed);
	pthread_mutex_unlock(&budget->lock);
}

#endif
