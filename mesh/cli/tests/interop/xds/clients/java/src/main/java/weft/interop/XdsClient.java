package weft.interop;

import com.google.protobuf.StringValue;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientInterceptors;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.StatusRuntimeException;
import io.grpc.protobuf.ProtoUtils;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.MetadataUtils;
import io.grpc.xds.XdsChannelCredentials;
import java.util.HashMap;
import java.util.Scanner;
import java.util.concurrent.Executors;

/** The grpc-java client of the xDS tests. stock_client.py describes its input and output. */
public final class XdsClient {
  private XdsClient() {}

  private static Channel dial(String target) {
    var credentials = XdsChannelCredentials.create(InsecureChannelCredentials.create());
    return Grpc.newChannelBuilder(target, credentials).build();
  }

  private static String call(Channel channel, String[] words) {
    var empty = StringValue.getDefaultInstance();
    var marshaller = ProtoUtils.marshaller(empty);
    var method =
        MethodDescriptor.newBuilder(marshaller, marshaller)
            .setType(MethodDescriptor.MethodType.UNARY)
            .setFullMethodName(words[1].substring(1))
            .build();
    var headers = new Metadata();
    for (int i = 2; i < words.length; i += 2) {
      headers.put(Metadata.Key.of(words[i], Metadata.ASCII_STRING_MARSHALLER), words[i + 1]);
    }
    var withHeaders = ClientInterceptors.intercept(channel, MetadataUtils.newAttachHeadersInterceptor(headers));
    try {
      return "0 " + ClientCalls.blockingUnaryCall(withHeaders, method, CallOptions.DEFAULT, empty).getValue();
    } catch (StatusRuntimeException error) {
      return error.getStatus().getCode().value() + " " + error.getMessage().replace('\n', ' ');
    }
  }

  public static void main(String[] arguments) {
    var channels = new HashMap<String, Channel>();
    var threads = Executors.newCachedThreadPool();
    for (var lines = new Scanner(System.in); lines.hasNextLine(); ) {
      var words = lines.nextLine().split(" ");
      var channel = channels.computeIfAbsent(words[0], XdsClient::dial);
      threads.execute(() -> System.out.println(call(channel, words)));
    }
    System.exit(0);
  }
}
