/* `export slurm`: this node's gres.conf, and the features that Slurm cannot discover. */
#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <string.h>

#include "client/connection/json.h"
#include "client/connection/query.h"
#include "client/ctl/commands.h"
#include "client/ctl/output.h"
#include "common/identity.h"
#include "common/paths.h"
#include "common/system.h"

struct card {
    const struct view *view;
    char *type, *file;
};

struct node {
    const char *name;
    VECTOR(struct card) cards; /* in the order of their lines */
};

static void node_clear(struct node *node)
{
    for (size_t i = 0; i < node->cards.count; i++) {
        free(node->cards.at[i].type);
        free(node->cards.at[i].file);
    }
    free(node->cards.at);
}

/* "NVIDIA H100 (PCIe)" gives nvidia_h100_pcie, which is safe in Slurm's files and options. */
static char *word_make(const char *text)
{
    struct strbuf word = {0};
    for (bool gap = true; *text; gap = !isalnum((unsigned char)*text++))
        if (isalnum((unsigned char)*text))
            strbuf_join(&word, gap ? "_" : "", "%c", tolower((unsigned char)*text));
    return word.data ? word.data : xstrdup("unnamed");
}

/* NVIDIA's minor numbers need not follow the bus, so each is looked up. NULL if there is none. */
static char *device_file_find(const char *pci)
{
    struct figure address = pci_with_domain(pci);
    struct path path = path_on_machine("/proc/driver/nvidia/gpus/%s/information", address.text);
    AUTO_FREE char *information = NULL;
    static const char label[] = "Device Minor:";
    const char *minor = file_read(AT_FDCWD, path.text, 1 << 16, &information, NULL) == 0
                            ? strstr(information, label)
                            : NULL;
    if (minor)
        return xstrdup(
            path_on_machine("/dev/nvidia%lu", strtoul(minor + strlen(label), NULL, 10)).text);

    CLEANUP(globfree) glob_t found = {0};
    path = path_on_machine("/sys/bus/pci/devices/%s/drm/renderD*", address.text);
    return glob(path.text, 0, NULL, &found) == 0
               ? xstrdup(path_on_machine("/dev/dri/%s", basename(found.gl_pathv[0])).text)
               : NULL;
}

/* Slurm numbers the cards type by type. So a model that comes again after another is a new type. */
static char *type_make(const struct node *node, const struct view *view)
{
    AUTO_FREE char *model = word_make(view_title(view));
    for (size_t i = node->cards.count; i-- > 0;) {
        AUTO_FREE char *other = word_make(view_title(node->cards.at[i].view));
        if (strcmp(model, other) == 0)
            return i + 1 == node->cards.count ? xstrdup(node->cards.at[i].type)
                                              : xformat("%s-%zu", model, node->cards.count);
    }
    return TAKE(model);
}

static int card_add(struct invocation *invocation, struct node *node, const Cldev__Device *device,
                    const struct view_list *views)
{
    if (device->slurm_line != node->cards.count + 1 || strcmp(device->state, "lost") == 0)
        return FAIL(invocation, -ENODEV,
                    "%s or a GPU before it has vanished, and Slurm would count the rest wrongly; "
                    "bring it back, exclude it in cldevd.conf, or reboot",
                    device->id);
    if (view_has(views->at[0], PROP_PCI_SHARED))
        return FAIL(invocation, -ENODEV,
                    "%s is a part of a card (MIG), whose device files only Slurm's own "
                    "AutoDetect=nvml finds",
                    device->id);
    const char *pci = views_identifier(views, PROP_PCI);
    char *file = *pci ? device_file_find(pci) : NULL;
    if (!file)
        return FAIL(invocation, -ENODEV,
                    "Slurm needs a device file for %s, and %s; exclude it in cldevd.conf",
                    device->id,
                    *pci ? "the kernel shows none at its address" : "no driver gives its address");
    VECTOR_PUSH(node->cards, ((struct card){views->at[0], type_make(node, views->at[0]), file}));
    return 0;
}

/* Slurm may give a job any of the node's cards, so a feature must hold for the least of them. */
static uint64_t node_least(const struct node *node, enum property property)
{
    uint64_t least = UINT64_MAX;
    for (size_t i = 0; i < node->cards.count; i++)
        least = LESSER(least, view_number(node->cards.at[i].view, property));
    return least;
}

/* Features have no order, so a node has every class up to its own. */
static void features_format(const struct node *node, struct strbuf *out)
{
    static const enum property flags[] = {PROP_FP64, PROP_FP16};
    static const unsigned gigabytes[] = {2, 4, 8, 12, 16, 24, 32, 40, 48, 64, 80, 96, 128, 192};
    static const unsigned versions[] = {1200, 2000, 2100, 2200, 3000};

    const struct view *first = node->cards.at[0].view;
    bool one_vendor = true;
    for (size_t i = 1; i < node->cards.count; i++)
        one_vendor &= view_compare(node->cards.at[i].view, first, PROP_VENDOR) == 0;
    AUTO_FREE char *vendor = word_make(view_text(first, PROP_VENDOR));
    strbuf_add(out, "%s", one_vendor ? vendor : "mixed");
    for (size_t i = 0; i < COUNT(flags); i++)
        if (node_least(node, flags[i]))
            strbuf_add(out, ",%s", property_table[flags[i]].name);
    for (size_t i = 0; i < COUNT(gigabytes); i++)
        if (node_least(node, PROP_MEMORY) / 1000000000 >= gigabytes[i])
            strbuf_add(out, ",mem%ug", gigabytes[i]);
    for (size_t i = 0; i < COUNT(versions); i++)
        if (node_least(node, PROP_OPENCL) >= versions[i])
            strbuf_add(out, ",opencl%u.%u", versions[i] / 1000, versions[i] % 1000 / 100);
}

static void gres_format(const struct node *node, struct strbuf *out)
{
    const struct card *cards = node->cards.at;
    for (size_t start = 0, end = 0; start < node->cards.count; start = end) {
        while (end < node->cards.count && strcmp(cards[start].type, cards[end].type) == 0)
            end++;
        strbuf_join(out, ",", "gpu:%s:%zu", cards[start].type, end - start);
    }
}

static void lines_format(const struct node *node, struct strbuf *out)
{
    for (size_t i = 0; i < node->cards.count; i++) {
        const struct card *card = &node->cards.at[i];
        strbuf_add(out, "NodeName=%s Name=gpu Type=%s File=%s", node->name, card->type, card->file);
        /* Without a flag Slurm sets the masks of all vendors, which AMD's runtime stacks. */
        for (size_t v = 0; v < COUNT(mask_vendors); v++)
            if (view_is(card->view, PROP_VENDOR, mask_vendors[v]))
                strbuf_add(out, " Flags=%s_gpu_env", mask_vendors[v]);
        strbuf_add(out, "\n");
    }
}

static int node_print(const struct node *node, bool as_json)
{
    AUTO_STRBUF struct strbuf gres = {0}, features = {0}, lines = {0};
    gres_format(node, &gres);
    features_format(node, &features);
    lines_format(node, &lines);
    if (as_json)
        return json_print(json_pack("{ssssssss}", "node", node->name, "gres", gres.data, "features",
                                    features.data, "gres_conf", lines.data));
    printf("# gres.conf. In slurm.conf, set GresTypes=gpu and add to the node's line:\n"
           "# NodeName=%s Gres=%s Features=%s\n%s",
           node->name, strbuf_text(&gres), strbuf_text(&features), strbuf_text(&lines));
    return 0;
}

static int export_run(struct invocation *invocation)
{
    if (strcmp(invocation->operands[0], "slurm") != 0)
        return FAIL(invocation, -EINVAL, "cannot export \"%s\"; there is only `export slurm`",
                    invocation->operands[0]);
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    *strchrnul(host, '.') = '\0';
    CLEANUP(node_clear)
    struct node node = {GIVEN(invocation, NODE) ? invocation->text[OPTION_NODE] : host};
    bool is_name = *node.name;
    for (const char *c = node.name; *c; c++)
        is_name &= isalnum((unsigned char)*c) || strchr("-_.[],", *c);
    if (!is_name)
        return FAIL(invocation, -EINVAL, "--node: \"%s\" is not a name such as gpu01", node.name);

    CLEANUP(answer_clear) struct answer answer = ANSWER_INIT;
    int r = query_devices(&invocation->connection, NULL, &answer);
    if (r < 0)
        return r;
    const Cldev__DeviceList *list = answer.reply->devices;
    CLEANUP(device_views_clear) struct device_views decoded = {0};
    must(device_views_decode(&decoded, list) == 0 ? &decoded : NULL);
    for (size_t i = 0; r == 0 && i < list->n_devices; i++) {
        struct view_list views = device_views_of(&decoded, i);
        if (list->devices[i]->slurm_line)
            r = card_add(invocation, &node, list->devices[i], &views);
    }
    if (r < 0)
        return r;
    if (node.cards.count == 0)
        return FAIL(invocation, -ENODEV,
                    "this machine has no GPU to give to Slurm; `cldevctl doctor` says why");
    return node_print(&node, GIVEN(invocation, JSON));
}

const struct command command_export = {"export",
                                       "slurm",
                                       "Print this node's gres.conf and features for Slurm",
                                       TAKES(NODE) | TAKES(JSON),
                                       1,
                                       1,
                                       export_run};
