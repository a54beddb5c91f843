import CoreVideo
import Foundation

func makePixelBuffer(width: Int, height: Int) throws -> CVPixelBuffer {
    // Backed by an IOSurface, the Neural Engine reads it without a copy.
    let attributes = [kCVPixelBufferIOSurfacePropertiesKey: [String: Int]()] as CFDictionary
    var buffer: CVPixelBuffer?
    let status = CVPixelBufferCreate(
        nil, width, height, kCVPixelFormatType_32BGRA, attributes, &buffer)
    guard let buffer else { throw LocatorError.pixelBuffer(status) }
    return buffer
}

extension CVPixelBuffer {
    /// Writes this frame, upright, into a BGRA buffer of the model's size.
    func resample(into target: CVPixelBuffer, turn: Turn) throws {
        let channels = try locked(.readOnly) { try resizedChannels(turn) }
        let (first, second, third) = (channels[0], channels[1], channels[2])
        let matrix = colourMatrix
        try target.locked([]) {
            let pixels = try target.address(ofPlane: nil).assumingMemoryBound(to: UInt8.self)
            for row in 0..<ModelInfo.inputHeight {
                var pixel = pixels + row * CVPixelBufferGetBytesPerRow(target)
                for index in row * ModelInfo.inputWidth..<(row + 1) * ModelInfo.inputWidth {
                    let (a, b, c) = (first[index], second[index], third[index])
                    (pixel[2], pixel[1], pixel[0]) = matrix?.rgb(a, b, c) ?? (a, b, c)
                    pixel[3] = 255
                    pixel += 4
                }
            }
        }
    }

    /// Red, green and blue, or Y, Cb and Cr.
    private func resizedChannels(_ turn: Turn) throws -> [[UInt8]] {
        func resized(_ offsets: [Int], plane: Int?, _ layout: Layout) throws -> [[UInt8]] {
            let start = try address(ofPlane: plane)
            let (width, height) = (CVPixelBufferGetWidth(self), CVPixelBufferGetHeight(self))
            return resize(
                start, channels: offsets, layout: layout, width: width, height: height, turn: turn)
        }
        let format = CVPixelBufferGetPixelFormatType(self)
        switch format {
        case kCVPixelFormatType_32BGRA, kCVPixelFormatType_32ARGB:
            let layout = Layout(pixelStride: 4, rowStride: CVPixelBufferGetBytesPerRow(self))
            let offsets = format == kCVPixelFormatType_32BGRA ? [2, 1, 0] : [1, 2, 3]
            return try resized(offsets, plane: nil, layout)
        case kCVPixelFormatType_420YpCbCr8BiPlanarFullRange,
            kCVPixelFormatType_420YpCbCr8BiPlanarVideoRange:
            let luma = Layout(
                pixelStride: 1, rowStride: CVPixelBufferGetBytesPerRowOfPlane(self, 0))
            let chroma = Layout(
                pixelStride: 2, rowStride: CVPixelBufferGetBytesPerRowOfPlane(self, 1), halvings: 1)
            return try resized([0], plane: 0, luma) + resized([0, 1], plane: 1, chroma)
        default:
            throw LocatorError.unsupportedPixelFormat(format)
        }
    }

    /// The matrix that the frame is tagged with, or BT.601. RGB frames have none.
    private var colourMatrix: ColourMatrix? {
        guard CVPixelBufferIsPlanar(self) else { return nil }
        let format = CVPixelBufferGetPixelFormatType(self)
        let fullRange = format == kCVPixelFormatType_420YpCbCr8BiPlanarFullRange
        let tag = CVBufferCopyAttachment(self, kCVImageBufferYCbCrMatrixKey, nil) as? String
        if tag == (kCVImageBufferYCbCrMatrix_ITU_R_709_2 as String) {
            return ColourMatrix(red: 0.2126, blue: 0.0722, fullRange: fullRange)
        }
        if tag == (kCVImageBufferYCbCrMatrix_ITU_R_2020 as String) {
            return ColourMatrix(red: 0.2627, blue: 0.0593, fullRange: fullRange)
        }
        return ColourMatrix(red: 0.299, blue: 0.114, fullRange: fullRange)
    }

    private func address(ofPlane plane: Int?) throws -> UnsafeMutableRawPointer {
        let start =
            plane.flatMap { CVPixelBufferGetBaseAddressOfPlane(self, $0) }
            ?? CVPixelBufferGetBaseAddress(self)
        guard let start else { throw LocatorError.pixelBuffer(kCVReturnInvalidArgument) }
        return start
    }

    private func locked<Value>(
        _ flags: CVPixelBufferLockFlags, _ body: () throws -> Value
    ) throws -> Value {
        let status = CVPixelBufferLockBaseAddress(self, flags)
        guard status == kCVReturnSuccess else { throw LocatorError.pixelBuffer(status) }
        defer { CVPixelBufferUnlockBaseAddress(self, flags) }
        return try body()
    }
}
