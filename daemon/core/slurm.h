/*
 * Slurm's view of the machine. It knows a GPU only by its line in gres.conf, and tells a job those
 * numbers. `cldevctl export slurm` writes the lines in the order given here, so the two agree.
 */
#pragma once

#include "daemon/core/inventory.h"

/*
 * By device index: its line in gres.conf, from 1; or 0. Slurm gets the GPUs of the best kind that
 * are not excluded. One that has vanished keeps its line, or the later ones would move.
 */
uint32_t *slurm_lines(const struct inventory *inventory);
/* Whether the job whose masks these are was given the GPU of that line. */
bool slurm_job_has(const struct masks *masks, uint32_t line);
/* Whether a device cgroup hides all other GPUs, so that runtimes count only the job's. */
bool slurm_job_renumbers(const struct masks *masks);
