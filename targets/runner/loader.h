/* Maps a shipped library as the system's loader would, so that one static program can run it on
   Android, on any Linux and under QEMU. It covers what our libraries use: no TLS, no constructors. */

typedef struct {
  uint8_t identity[16];
  uint16_t type, machine;
  uint32_t version;
  size_t entry, segments, sections;
  uint32_t flags;
  uint16_t bytes, segment_bytes, segment_count, section_bytes, section_count;
} Header;
typedef struct {
  uint32_t name, type;
  size_t flags, address, offset, bytes;
  uint32_t link, info;
  size_t alignment, entry_bytes;
} Section;
#if __LP64__
typedef struct { uint32_t type, flags; size_t offset, address, physical, stored, bytes, alignment; } Segment;
typedef struct { uint32_t name; uint8_t info, other; uint16_t section; size_t value, bytes; } Symbol;
typedef struct { size_t address; uint32_t type, symbol; size_t addend; } Relocation;
#define ADDEND(relocation, slot) (relocation)->addend
#else
typedef struct { size_t type, offset, address, physical, stored, bytes, flags, alignment; } Segment;
typedef struct { uint32_t name; size_t value, bytes; uint8_t info, other; uint16_t section; } Symbol;
typedef struct { size_t address; uint32_t type : 8, symbol : 24; } Relocation;
#define ADDEND(relocation, slot) ((relocation)->type == RELATIVE ? *(slot) : 0)
#endif
enum { LOADABLE = 1, RELA = 4, REL = 9, DYNAMIC_SYMBOLS = 11, PACKED_RELOCATIONS = 19 };

static char *base;
static const char *names;
static const Symbol *symbols, *symbols_end;

static void *find(const char *prefix, const char *name) {
  for (const Symbol *symbol = symbols; symbol < symbols_end; symbol++) {
    const char *rest = after(names + symbol->name, prefix);
    if (symbol->section && rest && equal(rest, name)) return base + symbol->value;
  }
  return NULL;
}

static void *resolve(const Symbol *symbol) {
  const char *name = names + symbol->name;
  if (symbol->section) return base + symbol->value;
  if (equal(name, "getauxval")) return auxiliary_value;
  if (equal(name, "pthread_create")) return create_thread;
  if (equal(name, "pthread_join")) return join_thread;
  if (equal(name, "sched_yield")) return yield;
  fail("the library imports a function that the runner lacks: ", name);
}

static void map_segment(const Segment *segment, long file) {
  size_t page = auxiliary_value(PAGE_SIZE_KEY), lead = segment->address & (page - 1);
  if (lead != (segment->offset & (page - 1))) fail("the library is aligned for smaller pages", "");
  int access = READABLE | (segment->flags & 2 ? WRITABLE : 0) | (segment->flags & 1 ? EXECUTABLE : 0);
  char *first = base + segment->address;
  if (!segment->stored) return;
  map(first - lead, lead + segment->stored, access, FIXED, file, segment->offset - lead);
  if (segment->bytes > segment->stored)
    for (char *byte = first + segment->stored; (size_t)byte & (page - 1); byte++) *byte = 0;
}

static void relocate(const Section *section) {
  const Relocation *relocation = (void *)(base + section->address);
  for (; (char *)relocation < base + section->address + section->bytes; relocation++) {
    size_t *slot = (size_t *)(base + relocation->address);
    void *target = relocation->type == RELATIVE ? base : resolve(symbols + relocation->symbol);
    *slot = (size_t)target + ADDEND(relocation, slot);
  }
}

static void load(const char *path) {
  long file = open_file(path);
  size_t bytes = SYSTEM(SYS_LSEEK, file, 0, 2), extent = 0;
  if (bytes < sizeof(Header)) fail("this is not a library: ", path);
  const char *image = map(NULL, bytes, READABLE, 0, file, 0);
  const Header *header = (void *)image;
  if (!after(image, "\177ELF")) fail("this is not a library: ", path);
  if (header->machine != MACHINE) fail("the library was built for another ABI: ", path);
  if (header->sections + header->section_count * sizeof(Section) > bytes)
    fail("the library is cut off: ", path);

  const Segment *segments = (void *)(image + header->segments);
  for (int i = 0; i < header->segment_count; i++)
    if (segments[i].type == LOADABLE) extent = segments[i].address + segments[i].bytes;
  base = allocate(extent);
  for (int i = 0; i < header->segment_count; i++)
    if (segments[i].type == LOADABLE) map_segment(segments + i, file);

  const Section *sections = (void *)(image + header->sections);
  for (int i = 0; i < header->section_count; i++)
    if (sections[i].type == DYNAMIC_SYMBOLS) {
      symbols = (void *)(base + sections[i].address);
      symbols_end = (void *)((char *)symbols + sections[i].bytes);
      names = base + sections[sections[i].link].address;
    }
  for (int i = 0; i < header->section_count; i++) {
    if (sections[i].type == PACKED_RELOCATIONS) fail("the library has packed relocations", "");
    if (sections[i].type == REL || sections[i].type == RELA) relocate(sections + i);
  }
}
