/* One job on each of a set of CUDA streams: copy in, launch, copy out. One thread makes all the
 * calls. Nothing here but streams_close() waits for the GPU, so it works beside a resident grid. */
#ifndef GPU_STREAMS_H
#define GPU_STREAMS_H

#include "gpu/engine.h"
#include "gpu/module.h"

struct streams;

int streams_open(struct streams **streams, uint32_t count, const struct module *module,
		 struct complaint *why);
void streams_close(struct streams *streams);

/* Returns -EAGAIN when no stream is free, or when GPU memory must first come back from another
 * job; -EIO after a GPU fault. Otherwise an outcome will follow. With `one_block` the job runs in
 * the module's one_block kernel, and without it through its operation's launch(). */
int streams_start(struct streams *streams, const struct task *task, bool one_block,
		  struct complaint *why);

/* Returns 0 with an outcome, -EAGAIN when nothing has finished, or -EIO after a GPU fault. */
int streams_finish(struct streams *streams, struct outcome *outcome, struct complaint *why);

/* The job that has been running longest and when it began, or NULL when none is. */
const struct task *streams_oldest(const struct streams *streams, int64_t *started_ns);

/* With no job running and no grid resident: gives cached GPU memory back. */
void streams_trim(struct streams *streams);

#endif
