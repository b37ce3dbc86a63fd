-- Written by negative-cache-wsgi at commit a549f7a (schema 1). Never edit it.
CREATE TABLE public.negative_cache_counters (
    site bigint NOT NULL,
    hour bigint NOT NULL,
    name text NOT NULL,
    value bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.negative_cache_hosts (
    site bigint NOT NULL,
    host_key bigint NOT NULL,
    file_id bigint NOT NULL,
    walk bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.negative_cache_items (
    id bigint NOT NULL,
    key bytea NOT NULL,
    "position" bigint,
    value bytea NOT NULL
);
CREATE TABLE public.negative_cache_listings (
    target_id bigint NOT NULL,
    file_id bigint NOT NULL,
    walk bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.negative_cache_schema (
    version integer NOT NULL
);
CREATE TABLE public.negative_cache_sitemap_files (
    id bigint NOT NULL,
    site bigint NOT NULL,
    location_key bigint NOT NULL,
    etag text,
    modified text,
    digest text,
    children text DEFAULT '[]'::text NOT NULL,
    keyed_for bigint DEFAULT 0 NOT NULL,
    pages bigint DEFAULT 0 NOT NULL,
    read_in bigint DEFAULT 0 NOT NULL,
    swept_in bigint DEFAULT 0 NOT NULL
);
CREATE SEQUENCE public.negative_cache_sitemap_files_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.negative_cache_sitemap_files_id_seq OWNED BY public.negative_cache_sitemap_files.id;
CREATE TABLE public.negative_cache_sites (
    id bigint NOT NULL,
    loaded bigint DEFAULT 0 NOT NULL,
    attempted bigint DEFAULT 0 NOT NULL,
    walks bigint DEFAULT 0 NOT NULL,
    failed_walks bigint DEFAULT 0 NOT NULL,
    walked_at bigint DEFAULT 0 NOT NULL,
    lease_token bigint DEFAULT 0 NOT NULL,
    lease_until bigint DEFAULT 0 NOT NULL
);
CREATE TABLE public.negative_cache_targets (
    id bigint NOT NULL,
    site bigint NOT NULL,
    path_key bigint NOT NULL,
    host_key bigint NOT NULL,
    url_key bigint NOT NULL,
    url text NOT NULL,
    reason text,
    due_at bigint NOT NULL,
    verdict_at bigint,
    strikes bigint DEFAULT 0 NOT NULL,
    errors bigint DEFAULT 0 NOT NULL,
    reopened boolean DEFAULT false NOT NULL,
    reopened_at bigint,
    left_at bigint,
    lease_token bigint DEFAULT 0 NOT NULL,
    lease_until bigint DEFAULT 0 NOT NULL
);
CREATE SEQUENCE public.negative_cache_targets_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.negative_cache_targets_id_seq OWNED BY public.negative_cache_targets.id;
ALTER TABLE ONLY public.negative_cache_sitemap_files ALTER COLUMN id SET DEFAULT nextval('public.negative_cache_sitemap_files_id_seq'::regclass);
ALTER TABLE ONLY public.negative_cache_targets ALTER COLUMN id SET DEFAULT nextval('public.negative_cache_targets_id_seq'::regclass);
INSERT INTO public.negative_cache_counters VALUES (244331149, 1800000000000, 'bot_serve.negative.negative.googlebot', 2);
INSERT INTO public.negative_cache_counters VALUES (244331149, 1800000000000, 'bot_serve.origin.miss.googlebot', 1);
INSERT INTO public.negative_cache_counters VALUES (244331149, 1800000000000, 'origin_fetch.miss', 1);
INSERT INTO public.negative_cache_counters VALUES (244331149, 1800000000000, 'prerender_ops.negative_cache.stored', 1);
INSERT INTO public.negative_cache_counters VALUES (244331149, 1800000000000, 'prerender_ops.negative_gap.0', 2);
INSERT INTO public.negative_cache_hosts VALUES (244331149, 1738002598, 1, 3);
INSERT INTO public.negative_cache_hosts VALUES (1214073645, 1126210059, 3, 1);
INSERT INTO public.negative_cache_hosts VALUES (1214073645, 1126210059, 4, 1);
INSERT INTO public.negative_cache_items VALUES (280379896729478331, '\x3039636665333834687474703a2f2f73686f702e6578616d706c652f686174', 208, '\x9301c4084207a580065113e290');
INSERT INTO public.negative_cache_items VALUES (3530558025673687820, '\x3039636665333834687474703a2f2f73686f702e6578616d706c653a3434332f686174', 424, '\x9301c4089037b5c2623a75e490');
INSERT INTO public.negative_cache_items VALUES (2063552655282889505, '\x303963666533383468747470733a2f2f73686f702e6578616d706c652f686174', 634, '\x9301c4081308ff2b2ea9911e90');
INSERT INTO public.negative_cache_items VALUES (-8403615532764466262, '\x30396366653338343a65706f6368', NULL, '\x1271cf251d1250ce1b4edf68');
INSERT INTO public.negative_cache_items VALUES (3754982638470574082, '\x30396366653338343a313a6336343334616166643439616361636532633735313336316330613762343539', 1154, '\x45df0589add026011f8b0800000000000003b3c930b4f3cb57282e4dce5028484c4fb5d1070a00003bddfd5f15000000');
INSERT INTO public.negative_cache_items VALUES (1123939627175461027, '\x303963666533383468747470733a2f2f73686f702e6578616d706c652f6f6c642d686174', 1662, '\x9301c408c71f2b586e6258d4919fcd0194c40c1271cf251d1250ce1b4edf68cf000001a3185c5000cf000001a3185c5000cf000001a3185c5000c200c290c40d19ce1fef39c4d1e7958ddb5964ad343034204e6f7420466f756e649292ac436f6e74656e742d54797065a9746578742f68746d6c92a456617279af4163636570742d456e636f64696e67c410c6434aafd49acace2c751361c0a7b459c2a0');
INSERT INTO public.negative_cache_listings VALUES (1, 1, 3);
INSERT INTO public.negative_cache_listings VALUES (2, 1, 3);
INSERT INTO public.negative_cache_listings VALUES (4, 1, 3);
INSERT INTO public.negative_cache_listings VALUES (10, 3, 1);
INSERT INTO public.negative_cache_listings VALUES (11, 4, 1);
INSERT INTO public.negative_cache_schema VALUES (1);
INSERT INTO public.negative_cache_sitemap_files VALUES (1, 244331149, 8045050538663484315, NULL, NULL, 'e328eea085b0f2cb5962adbcf62ff9c1', '[]', 0, 3, 3, 3);
INSERT INTO public.negative_cache_sitemap_files VALUES (2, 1214073645, 3677972288273194942, '"1"', NULL, 'db5afb77db0ab888e454cfa54a012808', '["http://editor:index-secret@127.0.0.1:34901/posts.xml", "http://editor:index-secret@127.0.0.1:34901/pages.xml?token=child-secret"]', 0, 0, 1, 1);
INSERT INTO public.negative_cache_sitemap_files VALUES (3, 1214073645, 4464544422930153345, '"1"', NULL, '7b386a8062ab3d1e4440bbe3cc82874b', '[]', 0, 1, 1, 1);
INSERT INTO public.negative_cache_sitemap_files VALUES (4, 1214073645, 4613235767119921472, '"1"', NULL, '184dec6f1f2762c3116bc664c1efb034', '[]', 0, 1, 1, 1);
INSERT INTO public.negative_cache_sites VALUES (244331149, 6694351504344707916, 6694351504344707916, 3, 0, 1800000000000, 0, 0);
INSERT INTO public.negative_cache_sites VALUES (1214073645, 583929652728083679, 583929652728083679, 1, 0, 1800000000000, 0, 0);
INSERT INTO public.negative_cache_targets VALUES (1, 244331149, 4483627843040094604, 1738002598, 418959562, 'https://shop.example/caf%C3%A9?size=2', NULL, 1800000000000, NULL, 0, 0, false, NULL, NULL, 0, 0);
INSERT INTO public.negative_cache_targets VALUES (2, 244331149, 6390330035720082768, 1738002598, 265358572, 'https://shop.example/', NULL, 1800000000000, NULL, 0, 0, false, NULL, NULL, 0, 0);
INSERT INTO public.negative_cache_targets VALUES (4, 244331149, 8423007010519407848, 1738002598, 1477345015, 'https://shop.example/hat', NULL, 1800086400000, 1800000000000, 0, 0, false, NULL, NULL, 0, 0);
INSERT INTO public.negative_cache_targets VALUES (5, 244331149, 4597587910973415781, 1738002598, 980792080, 'https://shop.example/gone', 'http-gone', 1801209600000, 1800000000000, 1, 0, false, NULL, NULL, 0, 0);
INSERT INTO public.negative_cache_targets VALUES (6, 244331149, 8174869332367885, 1738002598, 1133789264, 'https://shop.example/hidden', 'noindex', 1800604800000, 1800000000000, 1, 0, false, NULL, NULL, 0, 0);
INSERT INTO public.negative_cache_targets VALUES (3, 244331149, 6858974767533114798, 1738002598, 268230138, 'https://shop.example/left', NULL, 1800000000000, NULL, 0, 0, false, NULL, 1800000000000, 0, 0);
INSERT INTO public.negative_cache_targets VALUES (10, 1214073645, 4242934764719817090, 1126210059, 2133934883, 'https://blog.example/posts/1', NULL, 1800000000000, NULL, 0, 0, false, NULL, NULL, 0, 0);
INSERT INTO public.negative_cache_targets VALUES (11, 1214073645, 5474339925489640317, 1126210059, 929397010, 'https://blog.example/pages/1', NULL, 1800000000000, NULL, 0, 0, false, NULL, NULL, 0, 0);
SELECT pg_catalog.setval('public.negative_cache_sitemap_files_id_seq', 4, true);
SELECT pg_catalog.setval('public.negative_cache_targets_id_seq', 11, true);
ALTER TABLE ONLY public.negative_cache_counters
    ADD CONSTRAINT negative_cache_counters_pkey PRIMARY KEY (site, hour, name);
ALTER TABLE ONLY public.negative_cache_hosts
    ADD CONSTRAINT negative_cache_hosts_pkey PRIMARY KEY (site, host_key, file_id);
ALTER TABLE ONLY public.negative_cache_items
    ADD CONSTRAINT negative_cache_items_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.negative_cache_listings
    ADD CONSTRAINT negative_cache_listings_pkey PRIMARY KEY (target_id, file_id);
ALTER TABLE ONLY public.negative_cache_sitemap_files
    ADD CONSTRAINT negative_cache_sitemap_files_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.negative_cache_sites
    ADD CONSTRAINT negative_cache_sites_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.negative_cache_targets
    ADD CONSTRAINT negative_cache_targets_pkey PRIMARY KEY (id);
CREATE INDEX negative_cache_hosts_file ON public.negative_cache_hosts USING btree (file_id);
CREATE INDEX negative_cache_items_position ON public.negative_cache_items USING btree ("position");
CREATE INDEX negative_cache_listings_file ON public.negative_cache_listings USING btree (file_id);
CREATE INDEX negative_cache_targets_due ON public.negative_cache_targets USING btree (site, reopened, due_at);
CREATE INDEX negative_cache_targets_gone ON public.negative_cache_targets USING btree (path_key, reason) WHERE (reason = 'http-gone'::text);
CREATE UNIQUE INDEX negative_cache_targets_key ON public.negative_cache_targets USING btree (path_key, host_key, url_key);
CREATE INDEX negative_cache_targets_left ON public.negative_cache_targets USING btree (left_at) WHERE (left_at IS NOT NULL);
