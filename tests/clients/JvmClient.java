// Calls OpenCL through JNA, and ends in the way that its argument names.

import com.sun.jna.Function;
import com.sun.jna.NativeLibrary;
import com.sun.jna.Pointer;
import java.lang.ref.Cleaner;
import java.util.concurrent.Semaphore;

public class JvmClient {
  static final NativeLibrary OPENCL = NativeLibrary.getInstance("libOpenCL.so.1");
  static final String SOURCE =
      "kernel void square(global int* data) { int i = get_global_id(0); data[i] = i * i; }"
          + "kernel void spin(global int* data) {"
          + "  for (int i = 0; i < 200; ++i) data[get_global_id(0)] += data[i % 64]; }";
  static final int ITEMS = 64;

  static Pointer context;
  static Pointer queue;
  static Pointer program;

  static void call(String name, Object... arguments) {
    int error = OPENCL.getFunction(name).invokeInt(arguments);
    if (error != 0) throw new IllegalStateException(name + " returned " + error);
  }

  static Pointer create(String name, Object... arguments) {
    Function function = OPENCL.getFunction(name);
    return java.util.Objects.requireNonNull(function.invokePointer(arguments), name);
  }

  static Pointer newBuffer() {
    return create("clCreateBuffer", context, 0L, 4L * ITEMS, null, null);
  }

  static void launch(String name, Pointer buffer) {
    Pointer kernel = create("clCreateKernel", program, name, null);
    call("clSetKernelArg", kernel, 0, 8L, new Pointer[] {buffer});
    call("clEnqueueNDRangeKernel", queue, kernel, 1, null, new long[] {ITEMS}, null, 0, null, null);
    call("clReleaseKernel", kernel);
  }

  static Pointer compute(String message) {
    Pointer buffer = newBuffer();
    launch("square", buffer);
    int[] data = new int[ITEMS];
    call("clEnqueueReadBuffer", queue, buffer, 1, 0L, 4L * ITEMS, data, 0, null, null);
    if (data[63] != 63 * 63) throw new IllegalStateException("wrong result " + data[63]);
    System.out.println(message);
    return buffer;
  }

  // Has the Cleaner's thread release buffers, and leaves it many more to release during exit.
  static void clean() throws InterruptedException {
    Cleaner cleaner = Cleaner.create();
    Semaphore released = new Semaphore(0);
    for (int i = 0; i < 2000; ++i) {
      Pointer buffer = newBuffer();
      cleaner.register(new Object(), () -> {
        call("clReleaseMemObject", buffer);
        released.release();
        java.util.concurrent.locks.LockSupport.parkNanos(200_000);
      });
    }
    System.gc();
    released.acquire(100);
    System.out.println("cleaned");
  }

  // The JVM stops a thread that runs compiled code with a SIGSEGV, which it must handle itself.
  static void collectWhileBusy() throws InterruptedException {
    Thread busy = new Thread(() -> {
      while (true) Thread.onSpinWait();
    });
    busy.setDaemon(true);
    busy.start();
    for (int i = 0; i < 10; ++i) {
      Thread.sleep(20);
      System.gc();
    }
    System.out.println("collected");
  }

  public static void main(String[] arguments) throws InterruptedException {
    Pointer[] platform = new Pointer[1];
    Pointer[] device = new Pointer[1];
    call("clGetPlatformIDs", 1, platform, null);
    call("clGetDeviceIDs", platform[0], 0xFFFFFFFFL, 1, device, null);
    context = create("clCreateContext", null, 1, device, null, null, null);
    queue = create("clCreateCommandQueue", context, device[0], 0L, null);
    program = create("clCreateProgramWithSource", context, 1, new String[] {SOURCE}, null, null);
    call("clBuildProgram", program, 0, null, "", null, null);
    Pointer buffer = compute("computed");

    switch (arguments[0]) {
      case "return" -> call("clReleaseMemObject", buffer);
      case "system-exit" -> {
        launch("spin", buffer);
        call("clFlush", queue);
        System.exit(0);
      }
      case "shutdown-hook" -> Runtime.getRuntime().addShutdownHook(new Thread(() -> {
        call("clReleaseMemObject", compute("computed in the hook"));
        call("clReleaseCommandQueue", queue);
        call("clReleaseContext", context);
      }));
      case "cleaner" -> clean();
      case "busy-thread" -> collectWhileBusy();
      default -> throw new IllegalArgumentException(arguments[0]);
    }
  }
}
