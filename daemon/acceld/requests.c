#include "daemon/acceld/requests.h"

#include <fcntl.h>
#include <string.h>

#include "daemon/acceld/address_spaces.h"
#include "daemon/acceld/gpu_requests.h"
#include "daemon/acceld/log.h"
#include "daemon/acceld/opening.h"
#include "daemon/acceld/trim.h"

typedef accel_status handler(struct service *service, struct session *session);

static accel_status install(struct service *service, struct domain *domain)
{
    if (domain && home_hold_presence(service->home) == ACCEL_OK) {
        service->domain = domain;
        return ACCEL_OK;
    }
    domain_free(domain);
    return error_status();
}

/* New memory beside that of survivors would make two domains of one name. */
static accel_status ensure_domain(struct service *service, uint64_t quota_bytes)
{
    struct domain *domain = service->domain;
    /* If accelctl looked first, the quota is still the first member's to choose. */
    if (domain && !service->has_had_member && domain->members.count == 0 &&
        domain->store.quota_bytes == 0)
        domain->store.region.header->quota_bytes = domain->store.quota_bytes = quota_bytes;
    if (domain)
        return ACCEL_OK;
    if (home_has_survivors(service->home))
        return fail(ACCEL_INTERRUPTED,
                    "the domain's daemon died, and no surviving member has brought its memory to "
                    "the new one yet; one may be suspended");
    return install(service, domain_create(service->home, service->quota_bytes ? service->quota_bytes
                                                                              : quota_bytes));
}

static void connect_member(struct service *service, struct session *session, uint32_t member)
{
    session->member = member;
    service->domain->members.connections[member]++;
    service->domain->members.pids[member] = session->pid;
    service->has_had_member = true;
}

static accel_status check_join(const struct domain *domain, const struct accel_msg_join *join)
{
    uint64_t quota = domain->store.quota_bytes;
    if (join->quota_bytes != 0 && join->quota_bytes != quota)
        return fail(ACCEL_FAILED_PRECONDITION, "the domain exists with a quota of %s, not %s",
                    quota ? bytes_text(quota).text : "none", bytes_text(join->quota_bytes).text);
    if (join->parent != 0 &&
        (join->parent_domain != domain->store.id || !ids_has(&domain->members.ids, join->parent)))
        return fail(ACCEL_FAILED_PRECONDITION, "the parent is no member of this daemon's domain");
    return ACCEL_OK;
}

static accel_status join(struct service *service, struct session *session)
{
    const struct accel_msg_join *request = &session->request.join;
    struct accel_msg_joined *joined = &session->reply.joined;
    struct accel_shm_address_space space;
    int memory;
    if (ensure_domain(service, request->quota_bytes) != ACCEL_OK ||
        check_join(service->domain, request) != ACCEL_OK ||
        address_space_grant(service->domain, request, &space) != ACCEL_OK ||
        members_add(&service->domain->members, &space, request->parent != 0, &joined->member,
                    &joined->intent_page, &memory) != ACCEL_OK)
        return error_status();
    int presence = fcntl(service->home->presence, F_DUPFD_CLOEXEC, 0);
    accel_status status = presence < 0 ? fail_errno("the daemon cannot pass its lock on")
                                       : endpoints_inherit(&service->domain->endpoints,
                                                           request->parent, joined->member);
    if (status != ACCEL_OK) {
        close_fd(&memory);
        close_fd(&presence);
        domain_remove_member(service->domain, joined->member, ACCEL_CLOSED);
        return status;
    }
    session->granted = (struct wire_fds){2, {memory, presence}};
    connect_member(service, session, joined->member);
    return ACCEL_OK;
}

static accel_status resume(struct service *service, struct session *session)
{
    uint32_t member = session->request.resume.member;
    if (session->attached.count != 1)
        return fail(ACCEL_INVALID_ARGUMENT, "the domain's memory did not come with the request");
    int memory = session->attached.fd[0];
    if (!service->domain && install(service, domain_adopt(service->home, memory)) != ACCEL_OK)
        return error_status();
    if (!store_is_file(&service->domain->store, memory))
        return fail(ACCEL_UNAVAILABLE,
                    "the daemon died, and a new domain has taken the name, since the lock file in "
                    "the runtime folder was removed");
    if (!ids_has(&service->domain->members.ids, member))
        return fail(ACCEL_FAILED_PRECONDITION, "the domain has no member %u", (unsigned)member);
    connect_member(service, session, member);
    return ACCEL_OK;
}

static accel_status leave(struct service *service, struct session *session)
{
    /* Another connection may be one that the member gave up on, and still have to end. */
    if (service->domain->members.connections[session->member] == 1) {
        domain_remove_member(service->domain, session->member, ACCEL_CLOSED);
        session->member = 0;
    }
    session->is_over = true;
    return ACCEL_OK;
}

static accel_status add_page(struct service *service, struct session *session)
{
    return members_add_page(&service->domain->members, session->member, session->request.page.use,
                            &session->reply.index);
}

static accel_status add_timeline(struct service *service, struct session *session)
{
    return timelines_add(&service->domain->timelines, session->member, &session->reply.index);
}

static accel_status grow(struct service *service, struct session *session)
{
    const struct accel_msg_memory *request = &session->request.memory;
    if (request->bucket & ACCEL_SHM_POOL_GPU)
        return gpu_grow(service, session);
    return growth_add_blocks(&service->domain->growth, request->bucket, request->bytes,
                             &session->segment);
}

static accel_status reserve(struct service *service, struct session *session)
{
    const struct accel_msg_memory *request = &session->request.memory;
    if (request->bucket & ACCEL_SHM_POOL_GPU)
        return gpu_reserve(service, session);
    accel_status status = growth_reserve(&service->domain->growth, request->bucket, request->bytes,
                                         session->member, &session->segment);
    if (status == ACCEL_OK)
        session->reply.range = heap_describe(&service->domain->heap, session->segment);
    return status;
}

static accel_status add_export(struct service *service, struct session *session)
{
    struct accelmem_dmabuf dmabuf;
    accel_status status = exports_add(&service->domain->exports, &session->request.export, &dmabuf);
    if (status == ACCEL_OK)
        session->granted = (struct wire_fds){2, {dmabuf.fd, dmabuf.released}};
    return status;
}

static accel_status collect_exports(struct service *service, struct session *session)
{
    (void)session;
    exports_collect(&service->domain->exports);
    return ACCEL_OK;
}

static struct endpoint *endpoint_of(const struct service *service, const struct session *session)
{
    return endpoints_find(&service->domain->endpoints, session->member,
                          session->request.open.handle);
}

/* False if the handle is not open. */
static bool describe_opened(const struct service *service, struct session *session)
{
    const struct endpoint *endpoint = endpoint_of(service, session);
    if (endpoint)
        session->reply.opened = (struct accel_msg_opened){endpoint->name->index, endpoint->port};
    return endpoint != NULL;
}

static accel_status open_name(struct service *service, struct session *session)
{
    struct domain *domain = service->domain;
    const struct accel_msg_open *request = &session->request.open;
    if (describe_opened(service, session))
        return ACCEL_OK; /* the request is a repeat */
    struct name *name;
    accel_status status = opening_obtain(&domain->names, request, &name, &session->segment);
    if (!name)
        return status;
    status = endpoints_add(&domain->endpoints, (struct endpoint){session->member, request->handle,
                                                                 request->roles, name, 0});
    describe_opened(service, session);
    names_tidy(&domain->names, name);
    return status;
}

static accel_status close_name(struct service *service, struct session *session)
{
    struct endpoint *endpoint = endpoint_of(service, session);
    if (endpoint) /* else the daemon before closed it, and died before it could reply */
        endpoints_remove(&service->domain->endpoints, endpoint, ACCEL_CLOSED);
    return ACCEL_OK;
}

static accel_status make_fifos(struct service *service, struct session *session)
{
    struct endpoint *endpoint = endpoint_of(service, session);
    if (!endpoint || endpoint->name->kind == ACCEL_SHM_VARIABLE ||
        endpoint->name->kind == ACCEL_SHM_GROUP)
        return fail(ACCEL_NOT_FOUND, "the member has no such channel or service open");
    if (endpoint->port != 0 &&
        ports_make_fifos(&service->domain->names, endpoint->port) != ACCEL_OK)
        return error_status();
    return names_make_fifos(&service->domain->names, endpoint->name);
}

static accel_status ring(struct service *service, struct session *session)
{
    struct endpoint *endpoint = endpoint_of(service, session);
    if (!endpoint)
        return fail(ACCEL_NOT_FOUND, "the member has no such name open");
    names_ring(&service->domain->names, endpoint->name);
    return ACCEL_OK;
}

static accel_status stats(struct service *service, struct session *session)
{
    domain_stats(service->domain, &session->reply.stats);
    return ACCEL_OK;
}

static accel_status observe(struct service *service, struct session *session)
{
    int memory = store_open_for_observer(&service->domain->store);
    if (memory < 0)
        return fail_errno("the daemon cannot open the domain's memory again");
    session->granted = (struct wire_fds){1, {memory}};
    return stats(service, session);
}

static accel_status list(struct service *service, struct session *session)
{
    return names_describe(&service->domain->names, session->request.list.from, &session->reply);
}

static accel_status check(struct service *service, struct session *session)
{
    return domain_check(service->domain, &session->reply.check);
}

static accel_status remove_name(struct service *service, struct session *session)
{
    return names_remove(&service->domain->names, session->request.open.name);
}

static accel_status stop(struct service *service, struct session *session)
{
    (void)session;
    domain_stop(service->domain);
    service->is_stopping = true;
    return ACCEL_OK;
}

enum caller { STRANGER, MEMBER, ANYONE };

static const struct request_kind {
    handler *answer;
    enum caller caller;
    bool has_name;
} kinds[ACCEL_MSG_TYPES] = {
    [ACCEL_MSG_JOIN] = {join, STRANGER, false},
    [ACCEL_MSG_RESUME] = {resume, STRANGER, false},
    [ACCEL_MSG_LEAVE] = {leave, MEMBER, false},
    [ACCEL_MSG_PAGE] = {add_page, MEMBER, false},
    [ACCEL_MSG_GROW] = {grow, MEMBER, false},
    [ACCEL_MSG_RESERVE] = {reserve, MEMBER, false},
    [ACCEL_MSG_OPEN] = {open_name, MEMBER, true},
    [ACCEL_MSG_CLOSE] = {close_name, MEMBER, false},
    [ACCEL_MSG_FIFO] = {make_fifos, MEMBER, false},
    [ACCEL_MSG_RING] = {ring, MEMBER, false},
    [ACCEL_MSG_GPU] = {gpu_number, MEMBER, false},
    [ACCEL_MSG_FETCH] = {gpu_fetch, MEMBER, false},
    [ACCEL_MSG_RESTORE] = {gpu_restore, MEMBER, false},
    [ACCEL_MSG_RECALL] = {gpu_recall, MEMBER, false},
    [ACCEL_MSG_UNRESERVE] = {gpu_unreserve, MEMBER, false},
    [ACCEL_MSG_QUARANTINE] = {gpu_quarantine_block, MEMBER, false},
    [ACCEL_MSG_TIMELINE] = {add_timeline, MEMBER, false},
    [ACCEL_MSG_EXPORT] = {add_export, MEMBER, false},
    [ACCEL_MSG_COLLECT] = {collect_exports, MEMBER, false},
    [ACCEL_MSG_STATS] = {stats, ANYONE, false},
    [ACCEL_MSG_LIST] = {list, ANYONE, false},
    [ACCEL_MSG_CHECK] = {check, ANYONE, false},
    [ACCEL_MSG_REMOVE] = {remove_name, ANYONE, true},
    [ACCEL_MSG_STOP] = {stop, ANYONE, false},
    [ACCEL_MSG_OBSERVE] = {observe, ANYONE, false},
};

static accel_status check_form(struct service *service, const struct accel_msg_request *request,
                               size_t length)
{
    if (length < sizeof request->preamble)
        return fail(ACCEL_INVALID_ARGUMENT, "the request is too short to have a version");
    if (wire_check_versions(&request->preamble, "the library", "the daemon") != ACCEL_OK) {
        /* Only once: a client must not be able to fill the log, and so block the daemon. */
        if (!service->has_logged_mismatch)
            log_line("refused a request: %s", accel_last_error());
        service->has_logged_mismatch = true;
        return error_status();
    }
    if (length != sizeof *request || request->reserved != 0 || request->type >= ACCEL_MSG_TYPES ||
        !kinds[request->type].answer)
        return fail(ACCEL_INVALID_ARGUMENT, "the request is malformed");
    if (kinds[request->type].has_name && !memchr(request->open.name, 0, sizeof request->open.name))
        return fail(ACCEL_INVALID_ARGUMENT, "the name in the request has no end");
    return ACCEL_OK;
}

/* Gives idle memory back if a refusal was for want of it, and says whether to try again. */
static bool make_room(struct domain *domain)
{
    return domain && domain->store.is_starved && growth_release_idle(&domain->growth);
}

static accel_status dispatch(struct service *service, struct session *session)
{
    const struct request_kind *kind = &kinds[session->request.type];
    if (kind->caller != ANYONE && (kind->caller == MEMBER) != (session->member != 0))
        return fail(ACCEL_FAILED_PRECONDITION, "that request is %s for members",
                    kind->caller == MEMBER ? "only" : "not");
    if (kind->caller == ANYONE && ensure_domain(service, 0) != ACCEL_OK)
        return error_status();
    if (service->domain)
        service->domain->store.is_starved = false;
    accel_status status = kind->answer(service, session);
    if (status == ACCEL_RESOURCE_EXHAUSTED && make_room(service->domain))
        status = kind->answer(service, session);
    /* Members may be about to unregister some. */
    if (status == ACCEL_RESOURCE_EXHAUSTED && service->domain &&
        heap_expects_memory(&service->domain->heap, 0))
        return fail(ACCEL_INTERRUPTED, "%s", accel_last_error());
    return status;
}

void session_refuse(struct session *session)
{
    session->reply =
        (struct accel_msg_reply){.preamble = ACCEL_MSG_PREAMBLE, .status = error_status()};
    snprintf(session->reply.text, sizeof session->reply.text, "%s", accel_last_error());
}

void service_answer(struct service *service, struct session *session, size_t length)
{
    session->reply = (struct accel_msg_reply){.preamble = ACCEL_MSG_PREAMBLE};
    if (check_form(service, &session->request, length) != ACCEL_OK ||
        dispatch(service, session) != ACCEL_OK)
        session_refuse(session);
    /* A small segment is then ready before the next request, which would begin another. */
    else if (session->segment != NO_SEGMENT)
        service_continue(service, session);
}

void service_continue(struct service *service, struct session *session)
{
    bool is_ready = false;
    struct domain *domain = service->domain;
    accel_status status = heap_fill_segment(&domain->heap, session->segment, &is_ready);
    if (status == ACCEL_OK && !is_ready)
        return;
    session->segment = NO_SEGMENT;
    /* The segment was all that a reservation wanted; the others wanted room in it. */
    if (status == ACCEL_OK ? session->request.type != ACCEL_MSG_RESERVE : make_room(domain))
        status = dispatch(service, session);
    if (status != ACCEL_OK)
        session_refuse(session);
}

void service_end_session(struct service *service, struct session *session)
{
    if (session->segment != NO_SEGMENT)
        heap_remove_segment(&service->domain->heap, session->segment);
    if (session->member != 0)
        domain_disconnect(service->domain, session->member);
    *session = NEW_SESSION;
}
