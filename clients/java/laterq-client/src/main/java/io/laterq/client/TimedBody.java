package io.laterq.client;

import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Flow;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** Reads a reply by a deadline. The timeout of an {@link HttpRequest} covers only the head. */
final class TimedBody implements HttpResponse.BodySubscriber<byte[]> {
  private final HttpResponse.BodySubscriber<byte[]> bytes =
      HttpResponse.BodySubscribers.ofByteArray();
  private final CompletableFuture<byte[]> body = bytes.getBody().toCompletableFuture().copy();

  private TimedBody(long nanosLeft) {
    body.orTimeout(nanosLeft, TimeUnit.NANOSECONDS);
  }

  static HttpResponse.BodyHandler<byte[]> within(Duration limit) {
    long began = System.nanoTime();
    return head -> new TimedBody(Durations.nanos(limit) - (System.nanoTime() - began));
  }

  @Override
  public CompletionStage<byte[]> getBody() {
    return body;
  }

  @Override
  public void onSubscribe(Flow.Subscription subscription) {
    bytes.onSubscribe(subscription);
    body.whenComplete(
        (whole, failure) -> {
          if (failure instanceof TimeoutException) {
            subscription.cancel();
          }
        });
  }

  @Override
  public void onNext(List<ByteBuffer> buffers) {
    bytes.onNext(buffers);
  }

  @Override
  public void onError(Throwable failure) {
    bytes.onError(failure);
  }

  @Override
  public void onComplete() {
    bytes.onComplete();
  }
}
