// A Java program that bundles clguard. With libclguard.so in the folder lib:
//   java -cp jna.jar -Djna.library.path=lib App.java

import com.sun.jna.Callback;
import com.sun.jna.Library;
import com.sun.jna.Native;
import com.sun.jna.Pointer;

public class App {
  public interface Clguard extends Library {
    interface FindingCallback extends Callback {
      void invoke(String kind, String message, Pointer userData);
    }

    String clguard_version();
    String clguard_last_error();
    int clguard_enable();
    int clguard_set_option(String name, String value);
    int clguard_drain();
    long clguard_live_count(String kind);
    void clguard_set_finding_callback(FindingCallback callback, Pointer userData);
  }

  // A size_t is a long on 64-bit systems.
  public interface OpenCL extends Library {
    int clGetPlatformIDs(int count, Pointer[] platforms, int[] found);
    int clGetDeviceIDs(Pointer platform, long type, int count, Pointer[] devices, int[] found);
    Pointer clCreateContext(
        Pointer properties, int count, Pointer[] devices, Pointer notify, Pointer data, int[] error);
    Pointer clCreateBuffer(Pointer context, long flags, long size, Pointer host, int[] error);
    int clReleaseMemObject(Pointer buffer);
    int clReleaseContext(Pointer context);
  }

  static final Clguard GUARD = Native.load("clguard", Clguard.class);
  // The callback must stay referenced for as long as the layer may call it.
  static final Clguard.FindingCallback LOG =
      (kind, message, data) -> System.out.println("finding [" + kind + "] " + message);

  public static void main(String[] arguments) {
    GUARD.clguard_set_option("log", "off");
    GUARD.clguard_set_finding_callback(LOG, null);
    if (GUARD.clguard_enable() == 0) {
      System.out.println("guarded by clguard " + GUARD.clguard_version());
    } else {
      System.err.println("running unguarded: " + GUARD.clguard_last_error());
    }
    // The JVM stops before the process begins to exit. Pending callbacks into Java must run sooner.
    Runtime.getRuntime().addShutdownHook(new Thread(() -> {
      GUARD.clguard_drain();
      GUARD.clguard_set_finding_callback(null, null);
    }));

    OpenCL cl = Native.load("libOpenCL.so.1", OpenCL.class);
    Pointer[] platform = new Pointer[1];
    Pointer[] device = new Pointer[1];
    long anyType = 0xFFFFFFFFL;
    if (cl.clGetPlatformIDs(1, platform, null) != 0
        || cl.clGetDeviceIDs(platform[0], anyType, 1, device, null) != 0) {
      throw new IllegalStateException("no OpenCL device");
    }
    Pointer context = cl.clCreateContext(null, 1, device, null, null, null);
    Pointer buffer = cl.clCreateBuffer(context, 0, 64, null, null);
    cl.clReleaseMemObject(buffer);
    cl.clReleaseMemObject(buffer); // The bug.
    cl.clReleaseContext(context);

    System.out.println("live objects: " + GUARD.clguard_live_count(null));
  }
}
