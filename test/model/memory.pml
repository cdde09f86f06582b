/* Shared memory with store buffers. A store waits in its writer's buffer for any time, and stores
 * to different words leave in any order. Loads are in order, as acquires make them.
 *
 * The includer defines WORDS, and WRITER(word) as PRODUCER or RELAY: each word has one writer, who
 * never loads it. `run` defines one WITHOUT_* at a time to take a safeguard out. */
#define PRODUCER 0
#define RELAY 1

byte memory[WORDS], buffered[WORDS];
bool is_buffered[WORDS];
byte backlog[2];

active [WORDS] proctype store_buffer()
{
end:	do
	:: d_step {
		is_buffered[_pid] ->
		memory[_pid] = buffered[_pid];
		buffered[_pid] = 0;
		is_buffered[_pid] = false;
		backlog[WRITER(_pid)]--
	   }
	od
}

inline store_relaxed(word, value)
{
	d_step {
		backlog[WRITER(word)] = backlog[WRITER(word)] + !is_buffered[word];
		is_buffered[word] = true;
		buffered[word] = value
	}
}

/* It follows all earlier stores, but waits in the buffer like any other. */
inline store_release(word, value)
{
	backlog[WRITER(word)] == 0;
	store_relaxed(word, value)
}

inline fence_full(writer)
{
	backlog[writer] == 0
}
