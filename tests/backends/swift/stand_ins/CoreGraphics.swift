// What the package and the driver use of Core Graphics, for hosts without it: bitmaps of 8-bit
// RGBA, with padded rows, which can be drawn only at their own size.
@_exported import Foundation

public enum CGImageAlphaInfo: UInt32 { case noneSkipLast = 5 }

public final class CGColorSpace {
    public static let sRGB = "kCGColorSpaceSRGB"
    public init?(name: String) {}
}

public final class CGImage {
    public let width: Int, height: Int
    let bytes: [UInt8]

    init(_ width: Int, _ height: Int, _ bytes: [UInt8]) {
        (self.width, self.height, self.bytes) = (width, height, bytes)
    }
}

public final class CGContext {
    public let width: Int, height: Int, bytesPerRow: Int
    public let data: UnsafeMutableRawPointer?

    public init?(
        data: UnsafeMutableRawPointer?, width: Int, height: Int, bitsPerComponent: Int,
        bytesPerRow: Int, space: CGColorSpace, bitmapInfo: UInt32
    ) {
        precondition(data == nil && bitsPerComponent == 8 && bytesPerRow == 0)
        precondition(bitmapInfo == CGImageAlphaInfo.noneSkipLast.rawValue)
        (self.width, self.height, self.bytesPerRow) = (width, height, (width / 16 + 1) * 64)
        self.data = calloc(height, self.bytesPerRow)
    }

    deinit { free(data) }

    public func draw(_ image: CGImage, in rect: CGRect) {
        precondition(rect == CGRect(x: 0, y: 0, width: width, height: height))
        precondition((image.width, image.height) == (width, height))
        data!.copyMemory(from: image.bytes, byteCount: image.bytes.count)
    }

    public func makeImage() -> CGImage? {
        CGImage(width, height, Array(UnsafeRawBufferPointer(start: data, count: height * bytesPerRow)))
    }
}
