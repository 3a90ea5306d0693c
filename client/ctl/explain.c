/* `explain`: what would become of a request now, device by device. */
#include <sysexits.h>

#include "client/connection/json.h"
#include "client/connection/query.h"
#include "client/ctl/commands.h"
#include "client/ctl/output.h"

static void explanation_print(const Cldev__Explanation *explanation)
{
    static const struct column columns[] = {
        {"ID"}, {"NAME", SCOLS_FL_TRUNC, 0.25}, {"MATCH"}, {"WHY", SCOLS_FL_WRAP, 0.55}};
    line_print("%s", explanation->summary);
    struct table table;
    table_init(&table, columns, COUNT(columns));
    for (size_t i = 0; i < explanation->n_verdicts; i++) {
        const Cldev__Verdict *verdict = explanation->verdicts[i];
        table_add(&table, "%s", verdict->device);
        table_add(&table, "%s", verdict->name);
        table_add_state(&table, verdict->matches ? "yes" : "no");
        table_add(&table, "%s", verdict->text);
    }
    table_print(&table);
    for (size_t i = 0; i < explanation->n_hints; i++)
        line_print("hint: %s", explanation->hints[i]);
}

static int explain_run(struct invocation *invocation)
{
    invocation_require_operands(invocation);
    struct want want;
    CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
    int r = invocation_want(invocation, &want);
    if (r >= 0)
        r = query_explanation(&invocation->connection, &want.message, &answer);
    if (r < 0)
        return r;
    const Cldev__Explanation *explanation = answer.reply->explanation;
    if (GIVEN(invocation, JSON))
        json_print(explanation_to_json(explanation));
    else
        explanation_print(explanation);
    return explanation->outcome == CLDEV__EXPLANATION__OUTCOME__NEVER    ? EX_CONFIG
           : explanation->outcome == CLDEV__EXPLANATION__OUTCOME__DENIED ? EX_NOPERM
                                                                         : 0;
}

const struct command command_explain = {"explain",
                                        "[REQUIREMENT...]",
                                        "Say what a request would get now, or why it would not",
                                        TAKES_REQUEST | TAKES(JSON),
                                        0,
                                        INT32_MAX,
                                        explain_run};
