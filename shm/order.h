/* All memory ordering on the host goes through these. They work on plain aligned integers and
 * pointers, since structs that device code also sees cannot hold _Atomic. Each use carries a
 * [tag] that its partner repeats. */
#ifndef SHM_ORDER_H
#define SHM_ORDER_H

#include <stdbool.h>
#include <stdint.h>

#define CACHE_LINE 64
/* Processors fetch lines in pairs: keep different writers this far apart. */
#define CACHE_PAIR 128

#define load_relaxed(word) __atomic_load_n(word, __ATOMIC_RELAXED)
#define load_acquire(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
#define store_relaxed(word, value) __atomic_store_n(word, value, __ATOMIC_RELAXED)
#define store_release(word, value) __atomic_store_n(word, value, __ATOMIC_RELEASE)
#define exchange(word, value) __atomic_exchange_n(word, value, __ATOMIC_ACQ_REL)

static inline void fence_release(void)
{
	__atomic_thread_fence(__ATOMIC_RELEASE);
}

/* Orders earlier stores before later loads: the heart of every "set my flag, then look again". */
static inline void fence_full(void)
{
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
}

/* Sends earlier stores to write-combined memory on their way, ahead of all later stores. */
static inline void fence_write_combined(void)
{
#if defined(__x86_64__)
	__asm__ volatile("sfence" ::: "memory");
#elif defined(__aarch64__)
	__asm__ volatile("dsb st" ::: "memory");
#else
	fence_full();
#endif
}

#ifndef __CUDACC__
typedef uint64_t word_pair __attribute__((vector_size(16)));

/* Stores two words, each of them whole. A streaming store does not wait to own its cache line but,
 * like any store to write-combined memory, is ordered only by fence_write_combined(). */
static inline void store_pair(uint64_t *aligned_words, word_pair values, bool streaming)
{
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)
	if (streaming) {
		__asm__ volatile("movntdq %1, %0"
				 : "=m"(*(word_pair *)aligned_words)
				 : "x"(values)
				 : "memory");
		return;
	}
#endif
	(void)streaming;
	store_release(&aligned_words[0], values[0]);
	store_release(&aligned_words[1], values[1]);
}
#endif

/* The compiler may not fetch a value again, after this, from where it was copied before. */
static inline void fence_compiler(void)
{
	__asm__ volatile("" ::: "memory");
}

static inline void prefetch_to_read(const void *line)
{
	__builtin_prefetch(line, 0);
}

static inline void prefetch_to_write(const void *line)
{
#if defined(__x86_64__) /* the builtin gives a read prefetch unless -mprfchw is set */
	__asm__("prefetchw %0" ::"m"(*(const char *)line));
#else
	__builtin_prefetch(line, 1);
#endif
}

static inline void spin_pause(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

#endif
