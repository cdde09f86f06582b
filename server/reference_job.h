/* Runs a job through reference/: the cpu engine's work, and the answer that others must equal. */
#ifndef SERVER_REFERENCE_JOB_H
#define SERVER_REFERENCE_JOB_H

#include "pixring_job.h"
#include "reference/reference.h"

/* Takes an image whose defaults have been filled in. */
struct view reference_view(const struct pixring_image *image);

/* Takes a built-in operation's job that passed check_job(), and a zeroed result. Returns 0 or
 * -ENOMEM. */
int reference_run_job(const struct pixring_job *job, union pixring_result *result);

#endif
