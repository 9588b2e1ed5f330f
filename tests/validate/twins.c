// twins NAME faulty|legal
//
// Each case has one fault, and a legal twin that differs in only that. The
// tests read a case's comment: the kind, whether it is only a notice, and words
// of the message. @fault marks the line at fault, and @other the second one.
// On a line of its own, a mark is for the next statement.

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "tests/validate/bench.h"

static bool faulty;
static char* early;  // Allocated before the layer starts.
static char* early_and_large;
enum { kLarge = 1 << 20 };

// The event that the faulty twin leaves out.
static cl_event Needed(cl_event event) { return faulty ? NULL : event; }

static pthread_t Start(void* (*work)(void*), void* data) {
  pthread_t thread;
  OK(pthread_create(&thread, NULL, work, data));
  return thread;
}

static void CL_CALLBACK Open(cl_event event, cl_int now, void* gate) {
  (void)event;
  // After a deadlock it has been failed, which PoCL 7 does not pass on.
  if (now == CL_COMPLETE) clSetUserEventStatus(gate, CL_COMPLETE);
}

// unordered-access: argument 0 (in) of kernel "twice" reads byte 0 of buffer
static void TwoQueues(void) {
  cl_mem data = Buffer(), result = Buffer();
  cl_event stored = Flushed(Store(one, data, NULL));           // @other
  Launch(two, Kernel("twice", data, result), Needed(stored));  // @fault
  Read(two, result, NULL);
}

// unordered-access: reads byte 0
static void AcrossABlockingWrite(void) {
  cl_mem data = Buffer();
  cl_event stored = Flushed(Store(one, data, NULL));  // @other
  OK(clEnqueueWriteBuffer(two, Buffer(), CL_TRUE, 0, 4, more, 0, NULL, NULL));
  Read(two, data, Needed(stored));  // @fault
}

// unordered-access: reads byte 0
static void AcrossAQueuesRelease(void) {
  cl_mem data = Buffer();
  cl_event stored = Flushed(Store(one, data, NULL));  // @other
  cl_command_queue third = Queue(0);
  cl_event sent = Write(third, Buffer(), 0, 4, NULL);
  OK(clReleaseCommandQueue(third));
  Read(two, data, Needed(stored));  // @fault
  OK(clWaitForEvents(1, &sent));
}

// unordered-access: which clEnqueueWriteBuffer on another queue writes
static void UploadOnAnotherQueue(void) {
  cl_mem data = Buffer();
  cl_event sent = Flushed(Write(one, data, 0, kBytes, NULL));  // @other
  Launch(two, Kernel("look", data, Buffer()), Needed(sent));   // @fault
}

// unordered-access: or a barrier between them
static void MarkerIsNoBarrier(void) {
  cl_command_queue queue = Unordered();
  cl_mem data = Buffer();
  Store(queue, data, NULL);  // @other
  OK((faulty ? clEnqueueMarkerWithWaitList : clEnqueueBarrierWithWaitList)(
      queue, 0, NULL, NULL));
  Read(queue, data, NULL);  // @fault
}

// unordered-access: on the same out-of-order queue
static void BarrierWithAList(void) {
  cl_command_queue queue = Unordered();
  cl_mem data = Buffer();
  cl_event stored = Store(queue, data, NULL);  // @other
  cl_event unrelated = Store(queue, Buffer(), NULL);
  OK(clEnqueueBarrierWithWaitList(queue, 1, faulty ? &unrelated : &stored,
                                  NULL));
  Read(queue, data, NULL);  // @fault
}

// unordered-access: reads byte 0
static void ThroughAThirdQueue(void) {
  cl_mem data = Buffer();
  cl_event stored = Flushed(Store(one, data, NULL));  // @other
  Store(two, Buffer(), Needed(stored));
  Read(Queue(0), data, Flushed(Store(two, Buffer(), NULL)));  // @fault
}

// unordered-access: byte 0 of sub-buffer
static void SubBuffers(void) {
  cl_mem data = Buffer();
  cl_mem second = Part(data, kHalf, kHalf);
  Write(one, data, 0, kHalf + faulty, NULL);  // @other
  Write(two, second, 0, kHalf, NULL);         // @fault
}

static void WriteColumns(cl_command_queue queue, cl_mem data, size_t x) {
  const size_t origin[] = {x, 0, 0}, size[] = {16, 8, 2};
  OK(clEnqueueWriteBufferRect(queue, data, CL_FALSE, origin, kOrigin, size, 64,
                              1024, 0, 0, more, 0, NULL, NULL));
}

// unordered-access: byte 15 of buffer
static void Rectangles(void) {
  cl_mem data = Buffer();
  WriteColumns(one, data, 0);                 // @other
  WriteColumns(two, data, faulty ? 15 : 16);  // @fault
}

static void WritePixels(cl_command_queue queue, cl_mem image, size_t x,
                        size_t rows) {
  const size_t origin[] = {x, 0, 0}, size[] = {16, rows, 1};
  OK(clEnqueueWriteImage(queue, image, CL_FALSE, origin, size, 0, 0, more, 0,
                         NULL, NULL));
}

// unordered-access: byte 60 of image
static void Images(void) {
  cl_mem image = Image(0, NULL, NULL);
  WritePixels(one, image, 0, 32);                 // @other
  WritePixels(two, image, faulty ? 15 : 16, 32);  // @fault
}

// unordered-access: byte 63 of buffer
static void ImageInABuffer(void) {
  cl_mem data = Buffer();
  WritePixels(one, Image(0, NULL, data), 0, 1);  // @other
  Write(two, data, faulty ? 63 : 64, 64, NULL);  // @fault
}

// unordered-access: byte 2044 of svm
static void SvmRanges(void) {
  char* svm = Svm();
  // @other
  OK(clEnqueueSVMMemcpy(one, CL_FALSE, svm, more, kHalf, 0, NULL, NULL));
  char* rest = svm + kHalf - (faulty ? 4 : 0);
  OK(clEnqueueSVMMemFill(two, rest, more, 4, 64, 0, NULL, NULL));  // @fault
}

// unordered-access: reads byte 0 of host memory
static void HostMemory(void) {
  cl_mem from = Buffer(), to = Buffer();
  cl_event read = NULL;
  // @other
  OK(clEnqueueReadBuffer(one, from, CL_FALSE, 0, kBytes, more, 0, NULL, &read));
  Write(two, to, 0, kBytes, Needed(Flushed(read)));  // @fault
}

// unordered-access: which clEnqueueUnmapMemObject on another queue writes
static void UnmapIsAWrite(void) {
  cl_mem data = Buffer();
  cl_event unmapped = Unmap(data, Map(data, CL_MAP_WRITE, kBytes));  // @other
  Read(two, data, Needed(Flushed(unmapped)));                        // @fault
}

// unordered-access: reads byte 0
static void OrderByPoll(void) {
  cl_mem data = Buffer();
  cl_event stored = Flushed(Store(one, data, NULL));  // @other
  faulty ? (void)usleep(100000) : Poll(stored);
  Read(two, data, NULL);  // @fault
}

static atomic_bool is_over;
static void CL_CALLBACK NoteOver(cl_event event, cl_int now, void* unused) {
  (void)event, (void)now, (void)unused;
  is_over = true;
}

// unordered-access: reads byte 0
static void OrderByCallback(void) {
  cl_mem data = Buffer();
  cl_event unrelated = Flushed(Store(two, Buffer(), NULL));
  cl_event stored = Flushed(Store(one, data, NULL));  // @other
  OK(clSetEventCallback(faulty ? unrelated : stored, CL_COMPLETE, NoteOver,
                        NULL));
  while (!is_over) usleep(1000);
  Read(two, data, NULL);  // @fault
}

static void* FinishOne(void* unused) {
  if (!faulty) OK(clFinish(one));
  return unused;
}

// unordered-access: reads byte 0
static void OrderByJoin(void) {
  cl_mem data = Buffer();
  Flushed(Store(one, data, NULL));  // @other
  OK(pthread_join(Start(FinishOne, NULL), NULL));
  Read(two, data, NULL);  // @fault
}

// unordered-access: of kernel "twice" reads
static void JudgedWhenTheGateOpens(void) {
  cl_mem data = Buffer(), result = Buffer();
  cl_event gate = Gate();
  Launch(two, Kernel("twice", data, result), gate);   // @fault
  cl_event stored = Flushed(Store(one, data, NULL));  // @other
  OK(faulty ? clSetUserEventStatus(gate, CL_COMPLETE)
            : clSetEventCallback(stored, CL_COMPLETE, Open, gate));
  Read(two, result, NULL);
}

// unordered-access: writes byte 2044
static void ChunksOnTwoQueues(void) {
  cl_kernel kernel = Kernel("store", Buffer(), NULL);
  const size_t half = kItems / 2, second = half - faulty;
  LaunchOver(one, kernel, half, NULL);  // @other
  // @fault
  OK(clEnqueueNDRangeKernel(two, kernel, 1, &second, &half, NULL, 0, NULL,
                            NULL));
}

// unordered-access notice: declare their arguments const
static void SharedWithoutConst(void) {
  cl_mem data = Buffer();
  const char* reader = faulty ? "look" : "twice";
  Launch(one, Kernel(reader, data, Buffer()), NULL);  // @other
  Launch(two, Kernel(reader, data, Buffer()), NULL);  // @fault
}

// unordered-access notice: may write
static void SharedWithoutAFlag(void) {
  cl_mem data = Blank(faulty ? CL_MEM_READ_WRITE : CL_MEM_READ_ONLY);
  cl_event sent = Flushed(Write(one, data, 0, kBytes, NULL));
  Launch(one, Kernel("look", data, Buffer()), NULL);  // @other
  Read(two, data, sent);                              // @fault
}

// unordered-access: argument 0 (out) of kernel "store"
static void KernelsOnSubBuffers(void) {
  cl_mem data = Buffer();
  cl_kernel first = Kernel("store", Part(data, 0, kHalf), NULL);
  cl_kernel second =
      Kernel("store", Part(data, faulty ? 0 : kHalf, kHalf), NULL);
  LaunchOver(one, first, kItems / 2, NULL);   // @other
  LaunchOver(two, second, kItems / 2, NULL);  // @fault
}

// use-while-mapped: which is mapped for writing
static void KernelOnAWriteMap(void) {
  cl_mem data = Buffer();
  void* view = Map(data, CL_MAP_WRITE, kBytes);  // @other
  if (!faulty) Unmap(data, view);
  Launch(one, Kernel("twice", data, Buffer()), NULL);  // @fault
}

// use-while-mapped: which is mapped for reading
static void KernelOnAReadMap(void) {
  cl_mem data = Buffer(), other = Buffer();
  void* view = Map(data, CL_MAP_READ, kBytes);  // @other
  cl_kernel kernel =
      Kernel("twice", faulty ? other : data, faulty ? data : other);
  Launch(one, kernel, NULL);  // @fault
  Unmap(data, view);
}

// use-while-mapped: byte 2047 of buffer
static void WriteBesideAMap(void) {
  cl_mem data = Buffer();
  void* view = Map(data, CL_MAP_READ, kHalf);   // @other
  Write(one, data, kHalf - faulty, 100, NULL);  // @fault
  Unmap(data, view);
}

// use-while-mapped: which is mapped for writing
static void GateOpensOnAMap(void) {
  cl_mem data = Buffer();
  cl_event gate = Gate();
  Store(two, data, gate);                        // @fault
  void* view = Map(data, CL_MAP_WRITE, kBytes);  // @other
  if (!faulty) Unmap(data, view);
  OK(clFinish(one));
  OK(clSetUserEventStatus(gate, CL_COMPLETE));
}

// use-while-mapped: is not mapped from buffer
static void UnmapOfAMovedPointer(void) {
  cl_mem data = Buffer();
  char* view = Map(data, CL_MAP_READ, kBytes);  // @other
  // @fault
  clEnqueueUnmapMemObject(one, data, view + (faulty ? 4 : 0), 0, NULL, NULL);
}

// use-while-mapped: of svm
static void KernelOnMappedSvm(void) {
  void* svm = Svm();
  cl_kernel kernel = Kernel("store", NULL, NULL);
  OK(clSetKernelArgSVMPointer(kernel, 0, svm));
  // @other
  OK(clEnqueueSVMMap(one, CL_TRUE, CL_MAP_WRITE, svm, kBytes, 0, NULL, NULL));
  if (!faulty) OK(clEnqueueSVMUnmap(one, svm, 0, NULL, NULL));
  Launch(one, kernel, NULL);  // @fault
}

// use-while-mapped: of svm
static void SvmAsATransfersTarget(void) {
  void* svm = Svm();
  OK(clEnqueueSVMMap(one, CL_TRUE, CL_MAP_WRITE, svm, kBytes, 0, NULL, NULL));
  // @fault
  OK(faulty ? clEnqueueSVMMemcpy(one, CL_TRUE, svm, more, 4, 0, NULL, NULL)
            : clEnqueueReadBuffer(one, Buffer(), CL_TRUE, 0, 4, svm, 0, NULL,
                                  NULL));
}

static void Send(const void* source, size_t size) {
  cl_mem buffer = clCreateBuffer(context, 0, size, NULL, NULL);
  OK(clEnqueueWriteBuffer(one, buffer, CL_TRUE, 0, size, source, 0, NULL,
                          NULL));
}

// host-overrun: the source takes 1002 bytes from byte 0 of heap block
static void IntoTheSlack(void) {
  Send(calloc(1001, 1), 1001U + faulty);  // @fault
}

// host-overrun: from byte 3000 of heap block
static void FromTheMiddle(void) {
  char* block = aligned_alloc(64, kBytes);
  Send(block + 3000, kBytes - 3000U + faulty);  // @fault
}

// host-overrun: which has only 100
static void AfterRealloc(void) {
  void* block = calloc(200, 1);
  Send(realloc(block, faulty ? 100 : 400), 200);  // @fault
}

// host-overrun: which has only 208
static void AfterReallocarray(void) {
  void* block = calloc(200, 1);
  Send(reallocarray(block, faulty ? 26 : 27, 8), 216);  // @fault
}

// host-overrun: the target takes 40 bytes
static void TargetTooShort(void) {
  void* block = malloc(faulty ? 36 : 40);
  cl_mem data = Buffer();
  // @fault
  OK(clEnqueueReadBuffer(one, data, CL_TRUE, 0, 40, block, 0, NULL, NULL));
}

// host-overrun: CL_MEM_COPY_HOST_PTR takes 4096 bytes
static void CopyHostPointer(void) {
  void* block = calloc(kBytes - faulty, 1);
  clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, kBytes, block, NULL);  // @fault
}

// host-overrun: CL_MEM_USE_HOST_PTR takes 4096 bytes
static void ImageOnHostPointer(void) {
  Image(CL_MEM_USE_HOST_PTR, calloc(kBytes - faulty, 1), NULL);  // @fault
}

// host-overrun: takes 1000 bytes
static void BlockOlderThanTheLayer(void) {
  Send(early, faulty ? 1000 : 900);  // @fault
}

// host-overrun: takes 1056768 bytes
static void LargeBlockOlderThanTheLayer(void) {
  cl_mem_flags flags = CL_MEM_USE_HOST_PTR;
  size_t size = faulty ? kLarge + 8192 : kLarge;
  clCreateBuffer(context, flags, size, early_and_large, NULL);  // @fault
  if (faulty) _exit(0);
}

static void Poke(cl_command_queue queue, cl_mem data, cl_int at,
                 cl_event gate) {
  cl_kernel kernel = Kernel("poke", data, NULL);
  SetNumber(kernel, 1, at);
  LaunchOver(queue, kernel, 1, gate);
}

// buffer-overrun: argument 1 (out) of kernel "head" has 4000 bytes, and is
// written at offset 4000, up to 4095
static void RoundedUpRange(void) {
  cl_mem result = clCreateBuffer(context, 0, 4000, NULL, NULL);  // @other
  cl_kernel kernel = Kernel("head", Buffer(), result);
  SetNumber(kernel, 2, faulty ? kItems : 1000);
  Launch(one, kernel, NULL);  // @fault
  ReadSome(one, result, 4000, NULL);
}

// buffer-overrun: has 2048 bytes, and is written at offset 2048, up to 4095
static void OverrunIntoTheParent(void) {
  cl_kernel kernel = Kernel("store", Part(Buffer(), 0, kHalf), NULL);
  LaunchOver(one, kernel, faulty ? kItems : kItems / 2, NULL);  // @fault
}

// buffer-overrun: was written at offset 4096, up to 4099
static void TypeThatLooksLikeAVector(void) {
  cl_mem data = Buffer();
  // @fault
  LaunchOver(one, Kernel("number", data, NULL), kItems + faulty, NULL);
}

// buffer-overrun: at offset 4096
static void OverrunUnderAnImage(void) {
  cl_mem data = Buffer(), image = Image(0, NULL, data);
  size_t size = 0;
  OK(clGetMemObjectInfo(image, CL_MEM_SIZE, sizeof size, &size, NULL));
  printf("%zu\n", size);
  Poke(one, data, kItems - !faulty, NULL);  // @fault
}

// buffer-overrun: of kernel "poke" has 4096 bytes, and was written at offset
// 4136
static void OneOfThreeKernels(void) {
  cl_mem data = Buffer();
  Store(one, data, NULL);
  Poke(one, data, faulty ? kItems + 10 : 0, NULL);  // @fault
  Store(one, data, NULL);
  Read(one, data, NULL);
}

// buffer-overrun: at offset 4096
static void OverrunOutOfOrder(void) {
  cl_command_queue queue = Unordered();
  Poke(queue, Blank(CL_MEM_HOST_NO_ACCESS), kItems - !faulty, NULL);  // @fault
  OK(clFinish(queue));
}

// buffer-overrun: has 2048 bytes, and was written at offset 2048
static void OverrunOfTheLastPart(void) {
  // @fault
  Poke(one, Part(Buffer(), kHalf, kHalf), kItems / 2 - !faulty, NULL);
}

// buffer-overrun: at offset 4096
static void OverrunBehindAGate(void) {
  cl_event gate = Gate();
  Poke(one, Buffer(), kItems - !faulty, gate);  // @fault
  OK(clSetUserEventStatus(gate, CL_COMPLETE));
}

// buffer-overrun: at offset 4096
static void OverrunLateInALoop(void) {
  cl_mem data = Buffer();
  cl_kernel kernel = Kernel("poke", data, NULL);
  for (int i = 0; i < 3000; ++i) {
    SetNumber(kernel, 1, faulty && i == 2998 ? kItems : 0);
    OK(clReleaseEvent(LaunchOver(one, kernel, 1, NULL)));  // @fault
  }
  OK(clReleaseMemObject(data));
}

// failed-call notice: 4096 bytes from offset 1 go past the end of buffer
static void RedZonesDoNotShow(void) {
  cl_mem data = Buffer();
  Store(one, data, NULL);
  size_t size = 0;
  cl_mem_flags flags = 0;
  OK(clGetMemObjectInfo(data, CL_MEM_SIZE, sizeof size, &size, NULL));
  OK(clGetMemObjectInfo(data, CL_MEM_FLAGS, sizeof flags, &flags, NULL));
  printf("%zu %d\n", size, (int)flags);
  // @fault
  status = clEnqueueReadBuffer(one, data, CL_TRUE, faulty, kBytes, more, 0,
                               NULL, NULL);
  Expect(status == (faulty ? CL_INVALID_VALUE : CL_SUCCESS), __LINE__);
}

// uninitialised-read: it reads 4096 bytes from byte 0 of buffer
static void LaunchLeftOut(void) {
  cl_mem result = Blank(0);  // @other
  if (!faulty) Store(one, result, NULL);
  Read(one, result, NULL);  // @fault
}

// uninitialised-read: 3072 bytes from byte 1024
static void UploadInItemsNotBytes(void) {
  cl_mem data = Blank(0), result = Buffer();  // @other
  Write(one, data, 0, faulty ? kItems : kBytes, NULL);
  Launch(one, Kernel("twice", data, result), NULL);  // @fault
}

// uninitialised-read: 4 bytes from byte 400
static void BoundPastTheUpload(void) {
  cl_mem data = Blank(0);  // @other
  Write(one, data, 0, 400, NULL);
  cl_kernel kernel = Kernel("head", data, Buffer());
  SetNumber(kernel, 2, 100 + faulty);
  Launch(one, kernel, NULL);  // @fault
}

// uninitialised-read: 2048 bytes from byte 2048
static void CopyPassesItOn(void) {
  cl_mem from = Blank(0), to = Blank(0);  // @other
  Write(one, from, 0, kHalf, NULL);
  OK(clEnqueueCopyBuffer(one, from, to, 0, 0, kBytes, 0, NULL, NULL));
  ReadSome(one, to, faulty ? kBytes : kHalf, NULL);  // @fault
}

// uninitialised-read notice: argument 0 (in) of kernel "sum" may read
static void LoopThatNeverTurns(void) {
  cl_kernel kernel = Kernel("sum", faulty ? Blank(0) : Buffer(), Buffer());
  SetNumber(kernel, 2, 0);
  LaunchOver(one, kernel, 1, NULL);  // @fault
}

// uninitialised-read notice: of kernel "bump" reads
static void SumIntoAFreshBuffer(void) {
  cl_mem data = faulty ? Blank(0) : Buffer();
  Launch(one, Kernel("bump", data, NULL), NULL);  // @fault
}

// uninitialised-read: clEnqueueMapBuffer
static void MapOfNothing(void) {
  cl_mem data = Blank(faulty ? 0 : CL_MEM_ALLOC_HOST_PTR);  // @other
  Unmap(data, Map(data, CL_MAP_READ, kBytes));              // @fault
}

// failed-call: argument 1 (at) of kernel "poke" was given 8 bytes in place of
// the 4 of its int, and yet the program launched that kernel
static void ArgumentTooWide(void) {
  cl_kernel kernel = Kernel("poke", Buffer(), NULL);
  SetNumber(kernel, 1, 0);
  const cl_long wide = 0;
  // @fault
  clSetKernelArg(kernel, 1, faulty ? sizeof wide : sizeof(cl_int), &wide);
  LaunchOver(one, kernel, 1, NULL);  // @other
}

// uninitialised-read: of kernel "twice" reads
static void ProgramReleasedEarly(void) {
  cl_kernel kernel = Kernel("twice", NULL, NULL);
  OK(clReleaseProgram(program));
  const cl_mem buffers[] = {faulty ? Blank(0) : Buffer(), Buffer()};
  for (cl_uint i = 0; i < 2; ++i)
    OK(clSetKernelArg(kernel, i, sizeof *buffers, &buffers[i]));
  Launch(one, kernel, NULL);  // @fault
}

// failed-call notice: CL_INVALID_ARG_SIZE
static void ArgumentSetAgain(void) {
  cl_kernel kernel = Kernel("poke", Buffer(), NULL);
  clSetKernelArg(kernel, 1, faulty ? 2 : 4, host);  // @fault
  SetNumber(kernel, 1, 0);
  LaunchOver(one, kernel, 1, NULL);
}

// failed-call notice: argument 1 (room) of kernel "scratch" is local memory
static void LocalWithAValue(void) {
  cl_kernel kernel = Kernel("scratch", NULL, NULL);
  clSetKernelArg(kernel, 1, 8, faulty ? host : NULL);  // @fault
}

static void TryLaunch(cl_kernel kernel, size_t global, size_t local) {
  clEnqueueNDRangeKernel(one, kernel, 1, NULL, &global, &local, 0, NULL, NULL);
}

// failed-call notice: argument 1 (out) of kernel "twice" is not set
static void ArgumentUnset(void) {
  // @fault
  TryLaunch(Kernel("twice", Buffer(), faulty ? NULL : Buffer()), 4, 1);
}

// failed-call notice: the local size 16 does not divide the global size 1000
static void SizesDoNotDivide(void) {
  TryLaunch(Kernel("store", Buffer(), NULL), 1000, faulty ? 16 : 8);  // @fault
}

// failed-call notice: is more than CL_KERNEL_WORK_GROUP_SIZE
static void GroupTooLarge(void) {
  const size_t size = faulty ? 1 << 20 : 1;
  TryLaunch(Kernel("store", Buffer(), NULL), size, size);  // @fault
}

// failed-call notice: requires work-groups of 4 by 1 by 1, and got 8
static void GroupNotAsRequired(void) {
  TryLaunch(Kernel("fours", Buffer(), NULL), 8, faulty ? 8 : 4);  // @fault
}

// failed-call notice: and yet the program read what that was to write
static void ResultOfAFailedLaunch(void) {
  cl_mem data = Buffer();
  TryLaunch(Kernel("fours", data, NULL), 8, faulty ? 8 : 4);  // @fault
  Read(one, data, NULL);
}

// failed-call notice: and yet the program read what that was to write
static void TunerTriesSizes(void) {
  cl_mem data = Buffer();
  cl_kernel kernel = Kernel("fours", data, NULL);
  if (!faulty) TryLaunch(kernel, 8, 4);
  TryLaunch(kernel, 8, 8);  // @fault
  Read(one, data, NULL);
}

// failed-call: and yet the program launched a kernel on the null handle
static void LaunchOnNoBuffer(void) {
  cl_kernel kernel = Kernel("head", Buffer(), NULL);
  // @fault
  cl_mem data = clCreateBuffer(context, 0, faulty ? 0 : kBytes, NULL, NULL);
  OK(clSetKernelArg(kernel, 1, sizeof data, &data));
  SetNumber(kernel, 2, 1);
  // The gate spares the driver the null pointer.
  cl_event gate = Gate();
  Launch(one, kernel, gate);
  if (faulty) _exit(0);
  OK(clSetUserEventStatus(gate, CL_COMPLETE));
}

// failed-call notice: and yet the program read what that was to write
static void UploadRefused(void) {
  cl_mem data = Buffer();
  // @fault
  clEnqueueWriteBuffer(one, data, CL_TRUE, faulty, kBytes, more, 0, NULL, NULL);
  Read(one, data, NULL);
}

// failed-call notice: the answer has 4 bytes, and was given room for 2
static void AnswerDoesNotFit(void) {
  // @fault
  clGetDeviceInfo(device, CL_DEVICE_VENDOR_ID, faulty ? 2 : 4, host, NULL);
}

// failed-call notice: but buffer
static void TwoContexts(void) {
  cl_context second = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_mem data = clCreateBuffer(faulty ? second : context, 0, 4, NULL, NULL);
  // @fault
  clEnqueueWriteBuffer(one, data, CL_TRUE, 0, 4, more, 0, NULL, NULL);
}

// failed-call: undeclared identifier 'oops'
static void BuildFails(void) {
  cl_program broken =
      Program(faulty ? "kernel void k() { oops; }" : "kernel void k() {}");
  clBuildProgram(broken, 0, NULL, NULL, NULL, NULL);  // @fault
  clCreateKernel(broken, "k", NULL);                  // @other
}

// failed-call notice: has no kernel "stor", only these:
static void WrongKernelName(void) {
  Kernel("store", NULL, NULL);
  clCreateKernel(program, faulty ? "stor" : "store", NULL);  // @fault
}

// failed-call: 4096 bytes are live in 1 memory objects
static void BufferTooLarge(void) {
  Buffer();
  // @fault
  cl_mem data =
      clCreateBuffer(context, 0, faulty ? SIZE_MAX / 2 : 4, NULL, NULL);
  // @other
  clEnqueueWriteBuffer(one, data, CL_TRUE, 0, 4, more, 0, NULL, NULL);
}

// failed-call notice: the host pointer is not null
static void PointerWithNoFlag(void) {
  // @fault
  clCreateBuffer(context, faulty ? 0 : CL_MEM_COPY_HOST_PTR, 4, more, NULL);
}

// failed-call notice: go past the end of buffer
static void SubBufferTooLong(void) {
  const cl_buffer_region region = {0, kBytes + faulty};
  cl_mem data = Buffer();
  // @fault
  clCreateSubBuffer(data, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
}

// failed-call notice: without CL_QUEUE_PROFILING_ENABLE
static void QueueHasNoTimes(void) {
  cl_command_queue queue = Queue(faulty ? 0 : CL_QUEUE_PROFILING_ENABLE);
  cl_event sent = Write(queue, Buffer(), 0, 4, NULL);
  OK(clFinish(queue));
  // @fault
  clGetEventProfilingInfo(sent, CL_PROFILING_COMMAND_END, 8, host, NULL);
}

// failed-call notice: its list of events is 1, but the pointer is null
static void WaitListIsNull(void) {
  cl_mem data = Buffer();
  // @fault
  clEnqueueWriteBuffer(one, data, CL_TRUE, 0, 4, more, faulty, NULL, NULL);
}

static cl_event PerhapsFlushed(cl_event event) {
  return faulty ? event : Flushed(event);
}

// missing-flush: it depends on a command on queue
static void BlockingReadOnUnflushed(void) {
  cl_mem data = Buffer();
  cl_event stored = PerhapsFlushed(Store(one, data, NULL));  // @other
  Read(two, data, stored);                                   // @fault
}

// missing-flush: clFinish
static void FinishOnUnflushed(void) {
  cl_command_queue queue = Unordered();
  Store(queue, Buffer(), PerhapsFlushed(Store(one, Buffer(), NULL)));
  OK(clFinish(queue));  // @fault
}

// missing-flush: clWaitForEvents
static void WaitFlushesItsOwn(void) {
  cl_event events[2] = {NULL, Store(one, Buffer(), NULL)};
  events[0] = Store(two, Buffer(), events[1]);
  OK(clWaitForEvents(faulty ? 1 : 2, events));  // @fault
}

// missing-flush: a loop of polls
static void PollsOnUnflushed(void) {
  cl_event stored = Store(one, Buffer(), NULL);  // @other
  for (int i = 0; i < 20; ++i) {
    clGetEventInfo(stored, CL_EVENT_COMMAND_EXECUTION_STATUS, 4, host, NULL);
  }
  Poll(PerhapsFlushed(stored));  // @fault
}

// missing-flush notice: a loop of polls
static void PollsFarApart(void) {
  cl_event sent = Write(one, Buffer(), 0, 4, NULL);
  for (int i = 0; i < 4; ++i) {
    // @fault
    clGetEventInfo(sent, CL_EVENT_COMMAND_EXECUTION_STATUS, 4, host, NULL);
    if (!faulty) Write(two, Buffer(), 0, 4, NULL);
    usleep(150000);
  }
}

static void* FlushOne(void* unused) {
  usleep(10000);
  if (!faulty) OK(clFlush(one));
  while (!is_over) usleep(1000);
  return unused;
}

// missing-flush notice: unless another thread or a callback is sure to
static void AnotherThreadFlushes(void) {
  cl_mem data = Buffer();
  cl_event stored = Store(one, data, NULL);
  const pthread_t flusher = Start(FlushOne, NULL);
  Read(two, data, stored);  // @fault
  is_over = true;
  OK(pthread_join(flusher, NULL));
}

// deadlock: clFinish: it waits for user-event
static void SetAfterTheFinish(void) {
  cl_event gate = Gate();  // @other
  Write(one, Buffer(), 0, 4, gate);
  if (!faulty) OK(clSetUserEventStatus(gate, CL_COMPLETE));
  clFinish(one);  // @fault
}

static void* OpenLate(void* gate) {
  usleep(500000);
  if (!faulty) OK(clSetUserEventStatus(gate, CL_COMPLETE));
  return NULL;
}

// deadlock: clWaitForEvents
static void ThreadEndsWithoutSetting(void) {
  cl_event gate = Gate();  // @other
  const pthread_t opener = Start(OpenLate, gate);
  clWaitForEvents(1, &gate);  // @fault
  OK(pthread_join(opener, NULL));
}

// deadlock: clEnqueueReadBuffer
static void CallbackBehindItsOwnGate(void) {
  cl_mem data = Buffer();
  cl_event gate = Gate();  // @other
  cl_event sent = Write(two, Buffer(), 0, 4, faulty ? gate : NULL);
  OK(clSetEventCallback(Flushed(sent), CL_COMPLETE, Open, gate));
  // @fault
  clEnqueueReadBuffer(one, data, CL_TRUE, 0, 4, host, 1, &gate, NULL);
}

#define CASE(name) \
  { #name, name }
static const struct {
  const char* name;
  void (*run)(void);
} kCases[] = {
    CASE(TwoQueues),
    CASE(AcrossABlockingWrite),
    CASE(AcrossAQueuesRelease),
    CASE(UploadOnAnotherQueue),
    CASE(MarkerIsNoBarrier),
    CASE(BarrierWithAList),
    CASE(ThroughAThirdQueue),
    CASE(SubBuffers),
    CASE(Rectangles),
    CASE(Images),
    CASE(ImageInABuffer),
    CASE(SvmRanges),
    CASE(HostMemory),
    CASE(UnmapIsAWrite),
    CASE(OrderByPoll),
    CASE(OrderByCallback),
    CASE(OrderByJoin),
    CASE(JudgedWhenTheGateOpens),
    CASE(ChunksOnTwoQueues),
    CASE(SharedWithoutConst),
    CASE(SharedWithoutAFlag),
    CASE(KernelsOnSubBuffers),
    CASE(KernelOnAWriteMap),
    CASE(KernelOnAReadMap),
    CASE(WriteBesideAMap),
    CASE(GateOpensOnAMap),
    CASE(UnmapOfAMovedPointer),
    CASE(KernelOnMappedSvm),
    CASE(SvmAsATransfersTarget),
    CASE(IntoTheSlack),
    CASE(FromTheMiddle),
    CASE(AfterRealloc),
    CASE(AfterReallocarray),
    CASE(TargetTooShort),
    CASE(CopyHostPointer),
    CASE(ImageOnHostPointer),
    CASE(BlockOlderThanTheLayer),
    CASE(LargeBlockOlderThanTheLayer),
    CASE(RoundedUpRange),
    CASE(OverrunIntoTheParent),
    CASE(TypeThatLooksLikeAVector),
    CASE(OverrunUnderAnImage),
    CASE(OneOfThreeKernels),
    CASE(OverrunOutOfOrder),
    CASE(OverrunOfTheLastPart),
    CASE(OverrunBehindAGate),
    CASE(OverrunLateInALoop),
    CASE(RedZonesDoNotShow),
    CASE(LaunchLeftOut),
    CASE(UploadInItemsNotBytes),
    CASE(BoundPastTheUpload),
    CASE(CopyPassesItOn),
    CASE(LoopThatNeverTurns),
    CASE(SumIntoAFreshBuffer),
    CASE(MapOfNothing),
    CASE(ArgumentTooWide),
    CASE(ProgramReleasedEarly),
    CASE(ArgumentSetAgain),
    CASE(LocalWithAValue),
    CASE(ArgumentUnset),
    CASE(SizesDoNotDivide),
    CASE(GroupTooLarge),
    CASE(GroupNotAsRequired),
    CASE(ResultOfAFailedLaunch),
    CASE(TunerTriesSizes),
    CASE(LaunchOnNoBuffer),
    CASE(UploadRefused),
    CASE(AnswerDoesNotFit),
    CASE(TwoContexts),
    CASE(BuildFails),
    CASE(WrongKernelName),
    CASE(BufferTooLarge),
    CASE(PointerWithNoFlag),
    CASE(SubBufferTooLong),
    CASE(QueueHasNoTimes),
    CASE(WaitListIsNull),
    CASE(BlockingReadOnUnflushed),
    CASE(FinishOnUnflushed),
    CASE(WaitFlushesItsOwn),
    CASE(PollsOnUnflushed),
    CASE(PollsFarApart),
    CASE(AnotherThreadFlushes),
    CASE(SetAfterTheFinish),
    CASE(ThreadEndsWithoutSetting),
    CASE(CallbackBehindItsOwnGate),
};

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  faulty = strcmp(argv[2], "faulty") == 0;
  early = calloc(900, 1);
  early_and_large = calloc(kLarge, 1);
  for (int i = 0; i < kItems; ++i) host[i] = more[i] = i;
  for (size_t i = 0; i < sizeof kCases / sizeof *kCases; ++i) {
    if (strcmp(argv[1], kCases[i].name) != 0) continue;
    SetUp();
    kCases[i].run();
    OK(clFinish(one));
    OK(clFinish(two));
    return 0;
  }
  return 2;
}
