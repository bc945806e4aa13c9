#include "daemon/doctor/inquiry.h"

#include <stdlib.h>

#include "daemon/base/util.h"

/* tunectl waits 30 s for a reply. */
enum { TIMEOUT_S = 25, MAX_OPEN = 4 };

typedef struct gt_inquiry {
    LIST_ENTRY(gt_inquiry) link;
    gt_question question;
    gt_runner_setup setup;
    gt_runner *runner; /* NULL once it is being closed */
} inquiry;

static void ignore_start(void *context)
{
    (void)context;
}

/* The end of it is part of the answer if the process dies. */
static void ignore_output(void *context, const char *bytes, size_t count)
{
    (void)context;
    (void)bytes;
    (void)count;
}

static void close_runner(inquiry *self)
{
    if (self->runner)
        gt_runner_close(self->runner);
    self->runner = NULL;
}

static void on_answer(void *owner, const gt_answer *answer)
{
    inquiry *self = owner;
    self->question.on_answer(self->question.owner, answer);
    close_runner(self);
}

static void on_closed(void *context)
{
    inquiry *self = context;
    LIST_REMOVE(self, link);
    self->question.on_end(self->question.owner);
    free(self);
}

bool gt_inquiries_full(const gt_inquiries *open)
{
    int count = 0;
    for (const inquiry *each = LIST_FIRST(open); each; each = LIST_NEXT(each, link))
        count++;
    return count >= MAX_OPEN;
}

void gt_inquiry_start(gt_inquiries *open, gt_node *node, const gt_question *question)
{
    inquiry *self = gt_alloc(sizeof *self);
    self->question = *question;
    self->setup = (gt_runner_setup){.loop = &node->loop,
                                    .reaper = &node->reaper,
                                    .command = question->command,
                                    .folder = question->folder,
                                    .cache_dir = node->cache_dir,
                                    .timeout_s = TIMEOUT_S,
                                    .context = self,
                                    .on_started = ignore_start,
                                    .on_output = ignore_output,
                                    .on_closed = on_closed};
    LIST_INSERT_HEAD(open, self, link);
    self->runner = gt_runner_start(&self->setup, question->visible_devices);
    gt_runner_ask(self->runner, question->request, on_answer, self);
}

void gt_inquiries_stop(gt_inquiries *open)
{
    for (inquiry *each = LIST_FIRST(open); each; each = LIST_NEXT(each, link))
        close_runner(each);
}
